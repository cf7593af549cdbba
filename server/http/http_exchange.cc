#include "server/http/http_exchange.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {
namespace {

std::span<const std::byte> BytesOf(std::string_view text) { return std::as_bytes(std::span(text)); }

const char* ReasonPhrase(int code) {
  constexpr std::pair<int, const char*> kPhrases[] = {{200, "OK"},
                                                      {400, "Bad Request"},
                                                      {404, "Not Found"},
                                                      {405, "Method Not Allowed"},
                                                      {408, "Request Timeout"},
                                                      {413, "Content Too Large"},
                                                      {415, "Unsupported Media Type"},
                                                      {431, "Request Header Fields Too Large"},
                                                      {503, "Service Unavailable"},
                                                      {504, "Gateway Timeout"}};
  for (const auto& [known, phrase] : kPhrases) {
    if (known == code) return phrase;
  }
  return "Internal Server Error";
}

}  // namespace

int64_t HttpReply::body_bytes() const {
  int64_t bytes = std::ssize(text);
  for (const auto piece : borrowed) bytes += std::ssize(piece);
  return bytes;
}

HttpExchange::HttpExchange(SocketStream& stream, RequestReader& reader, Admission& admission,
                           Clock::time_point reuse_until)
    : stream_(stream),
      reader_(reader),
      admission_(admission),
      reuse_until_(reuse_until),
      head_(reader.ReadHead()) {}

absl::StatusOr<RequestBody> HttpExchange::ReadBody() {
  if (const std::string encoding = head_->header("content-encoding");
      !encoding.empty() && !absl::EqualsIgnoreCase(encoding, "identity")) {
    return absl::UnimplementedError(
        absl::StrCat("Content-Encoding is ", encoding, ", but a body must not be compressed"));
  }
  ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckMessageSize(head_->body_bytes.value_or(0)));
  RequestBody body = {.upload = head_->body_bytes ? static_cast<int64_t>(*head_->body_bytes) : -1};
  if (head_->expects_continue) {
    if (body.upload > kOpeningBytes) {
      ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckUpload(body.upload, body.upload));
    }
    ADAPTPOOL_RETURN_IF_ERROR(stream_.Write(BytesOf("HTTP/1.1 100 Continue\r\n\r\n")));
  }
  // One byte past the limit tells that a body in chunks is too long.
  const int64_t most = head_->body_bytes ? body.upload : admission_.limits().max_message_size + 1;
  ADAPTPOOL_ASSIGN_OR_RETURN(body.memory, Buffer::Allocate(std::min(most, kOpeningBytes)));
  stream_.ResetStallTimer();
  while (!reader_.body_is_read()) {
    if (body.size == body.memory.size()) {
      const int64_t wanted = head_->body_bytes ? most : 4 * std::ssize(body.memory);
      ADAPTPOOL_RETURN_IF_ERROR(MakeRoom(std::min(wanted, most), body));
    }
    ADAPTPOOL_ASSIGN_OR_RETURN(const size_t count,
                               reader_.ReadBody(body.memory.span().subspan(body.size)));
    body.size += count;
    ADAPTPOOL_RETURN_IF_ERROR(admission_.CheckMessageSize(body.size));
  }
  return body;
}

absl::Status HttpExchange::MakeRoom(int64_t capacity, RequestBody& body) {
  // Given back first, or a body that needs all of the budget would shut itself out.
  body.reservation = {};
  ADAPTPOOL_ASSIGN_OR_RETURN(body.reservation, admission_.ReserveUpload(capacity, body.upload));
  ADAPTPOOL_ASSIGN_OR_RETURN(Buffer memory, Buffer::Allocate(capacity));
  std::ranges::copy(body.bytes(), memory.data());
  body.memory = std::move(memory);
  stream_.ResetStallTimer(capacity);
  return absl::OkStatus();
}

absl::Status HttpExchange::Send(const HttpReply& reply, int64_t reserved_bytes) {
  const bool keep_alive = head_.ok() && head_->keep_alive && reader_.body_is_read() &&
                          !admission_.draining() && Clock::now() < reuse_until_;
  std::string pending = absl::StrCat("HTTP/1.1 ", reply.code, " ", ReasonPhrase(reply.code), "\r\n",
                                     reply.headers, "Content-Length: ", reply.body_bytes(),
                                     "\r\nConnection: ", keep_alive ? "keep-alive" : "close",
                                     absl::FormatTime("\r\nDate: %a, %d %b %Y %H:%M:%S GMT\r\n\r\n",
                                                      absl::Now(), absl::UTCTimeZone()));
  std::vector pieces = reply.borrowed;
  pieces.insert(pieces.begin(), BytesOf(reply.text));
  if (head_.ok() && head_->method == "HEAD") pieces.clear();

  stream_.ResetStallTimer(reserved_bytes);
  for (const auto piece : pieces) {
    // Copying a small piece costs less than a packet of its own.
    if (std::ssize(piece) <= 16 * kKiB) {
      pending.append(reinterpret_cast<const char*>(piece.data()), piece.size());
      continue;
    }
    ADAPTPOOL_RETURN_IF_ERROR(stream_.Write(BytesOf(std::exchange(pending, ""))));
    ADAPTPOOL_RETURN_IF_ERROR(stream_.Write(piece));
  }
  ADAPTPOOL_RETURN_IF_ERROR(stream_.Write(BytesOf(pending)));
  keeps_alive_ = keep_alive;
  return absl::OkStatus();
}

}  // namespace adaptpool::server
