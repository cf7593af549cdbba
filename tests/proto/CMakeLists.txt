adaptpool_test(proto_test SOURCES codec/request_oracle.cc codec/request_test.cc codec/response_test.cc
               wire/utf8_test.cc LIBRARIES adaptpool::proto)
