# Reaches the servers: channels, credentials, retries, single RPCs and shared memory.
adaptpool_layer(adaptpool_client_transport channel_set.cc connection.cc credentials.cc
                limits_cache.cc memory_connection.cc metadata.cc retries.cc rpc.cc
                shared_memory.cc shared_region.cc tensor_memory.cc)
target_link_libraries(adaptpool_client_transport PUBLIC adaptpool_client_headers adaptpool::proto)
