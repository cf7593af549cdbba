#include "proto/codec/health.h"

#include "proto/codec/reader.h"
#include "proto/codec/writer.h"

namespace adaptpool::wire {

grpc::ByteBuffer EncodeHealthRequest() { return Writer().Finish(); }

bool IsServing(const Fragments& response) {
  constexpr int kStatusFieldNumber = 1;
  constexpr uint64_t kServing = 1;
  bool serving = false;
  Reader reader(response);
  for (Field field; reader.ReadField(field);) {
    if (field.tag == VarintTag(kStatusFieldNumber)) serving = field.value == kServing;
  }
  return serving && !reader.malformed();
}

}  // namespace adaptpool::wire
