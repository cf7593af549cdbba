# HTTP/1.1 connections, with their TLS and their limits. It knows nothing of what they carry.
adaptpool_layer(
  adaptpool_server_http
  http_exchange.cc
  http_server.cc
  request_reader.cc
  socket_stream.cc
  tls_sessions.cc)
target_link_libraries(
  adaptpool_server_http
  PUBLIC adaptpool_server_admission adaptpool_server_transport OpenSSL::SSL
  PRIVATE absl::strings absl::time Boost::headers)

# The only file with Beast, which is slow to compile.
set_source_files_properties(request_reader.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
