adaptpool_test(proto_test SOURCES request_oracle.cc request_test.cc response_test.cc
               LIBRARIES adaptpool::proto)
