# Protobuf's wire format, on bytes that lie in pieces. It knows no message.
adaptpool_layer(adaptpool_wire fragments.cc reader.cc utf8.cc writer.cc)
target_link_libraries(
  adaptpool_wire
  PUBLIC adaptpool::plan gRPC::grpc++ protobuf::libprotobuf
  PRIVATE absl::cord absl::inlined_vector absl::str_format absl::strings)
