# Decides which RPCs a job takes, and puts its results together.
adaptpool_layer(adaptpool_client_jobs batch.cc job_split.cc memory_sender.cc receiver.cc sender.cc)
target_link_libraries(adaptpool_client_jobs PUBLIC adaptpool_client_transport)
