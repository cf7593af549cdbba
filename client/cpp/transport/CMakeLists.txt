# Reaches the servers: channels, credentials, retries and single RPCs.
adaptpool_layer(adaptpool_client_transport channel_set.cc connection.cc credentials.cc
                limits_cache.cc rpc.cc)
target_link_libraries(adaptpool_client_transport PUBLIC adaptpool_client_headers adaptpool::proto)
