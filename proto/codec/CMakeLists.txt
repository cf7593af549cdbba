# Between the messages and the engine's types.
adaptpool_layer(
  adaptpool_proto
  message_io.cc
  parser.cc
  pem.cc
  request_decoder.cc
  request_encoder.cc
  response.cc
  status.cc)
target_link_libraries(
  adaptpool_proto
  PUBLIC adaptpool_wire adaptpool_messages absl::statusor
  PRIVATE absl::cord absl::inlined_vector absl::str_format absl::strings OpenSSL::Crypto)
add_library(adaptpool::proto ALIAS adaptpool_proto)
set_target_properties(adaptpool_proto PROPERTIES EXPORT_NAME proto)
