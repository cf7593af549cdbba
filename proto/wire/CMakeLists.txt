# Protobuf's wire format, on bytes that lie in pieces or cross a socket. It knows no message.
adaptpool_layer(adaptpool_wire fragments.cc framed_socket.cc reader.cc utf8.cc writer.cc)
target_link_libraries(
  adaptpool_wire
  PUBLIC adaptpool::plan absl::statusor gRPC::grpc++ protobuf::libprotobuf
  PRIVATE absl::cord absl::inlined_vector absl::str_format absl::strings)
