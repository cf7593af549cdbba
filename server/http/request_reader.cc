#include "server/http/request_reader.h"

#include <algorithm>
#include <array>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <cstring>
#include <iterator>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "adaptpool/status_macros.h"

namespace adaptpool::server {
namespace {

namespace http = boost::beast::http;

absl::Status NotHttpError(const std::string& fault) {
  return absl::InvalidArgumentError("the request is not valid HTTP/1.1: " + fault);
}

absl::Status HeadTooLongError() {
  return absl::OutOfRangeError(absl::StrCat("the request's headers have more than ",
                                            RequestReader::kMaxHeadBytes, " bytes"));
}

}  // namespace

std::string RequestHead::path() const {
  std::string_view rest = std::string_view(target).substr(0, target.find('?'));
  for (const std::string_view scheme : {"http://", "https://"}) {
    if (!absl::StartsWithIgnoreCase(rest, scheme)) continue;
    const size_t start = rest.find('/', scheme.size());
    rest = start == std::string_view::npos ? "/" : rest.substr(start);
  }
  return std::string(rest);
}

class RequestReader::State {
 public:
  explicit State(Source source) : source_(std::move(source)) {}

  absl::Status AwaitRequest() {
    while (true) {
      // Some clients end a body with a line break that its length does not count.
      while (!unparsed_.empty() && (unparsed_[0] == '\r' || unparsed_[0] == '\n')) Consume(1);
      if (!unparsed_.empty()) return absl::OkStatus();
      ADAPTPOOL_RETURN_IF_ERROR(Receive());
    }
  }

  absl::StatusOr<RequestHead> ReadHead() {
    // The parser would wait for the end of a line, and a TLS client for an answer.
    if (!absl::ascii_isalpha(unparsed_[0])) return NotHttpError("it does not start with a method");
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(UINT64_MAX);  // The caller has its own.
    framing_bytes_ = 0;
    while (!parser_->is_header_done()) ADAPTPOOL_RETURN_IF_ERROR(Parse());

    const auto& request = parser_->get();
    RequestHead head = {.method = request.method_string(),
                        .target = request.target(),
                        .keep_alive = parser_->keep_alive()};
    for (const auto& field : request) {
      std::string& value =
          head.headers[absl::AsciiStrToLower(std::string_view(field.name_string()))];
      absl::StrAppend(&value, value.empty() ? "" : ", ", std::string_view(field.value()));
    }
    head.expects_continue =
        request.version() == 11 && absl::EqualsIgnoreCase(head.header("expect"), "100-continue");
    // A proxy in front might see another end of the body.
    if (head.headers.contains("transfer-encoding") &&
        (!absl::EqualsIgnoreCase(head.header("transfer-encoding"), "chunked") ||
         !parser_->chunked() || head.headers.contains("content-length"))) {
      return NotHttpError("Transfer-Encoding may only be chunked, and without Content-Length");
    }
    body_left_ = parser_->content_length().value_or(0);
    if (!parser_->chunked()) head.body_bytes = body_left_;
    return head;
  }

  absl::StatusOr<size_t> ReadBody(std::span<std::byte> room) {
    if (parser_->chunked()) return ReadChunks(room);
    // The parser would copy what can go from the socket straight to its place.
    room = room.first(std::min<uint64_t>(room.size(), body_left_));
    size_t count = std::min(room.size(), unparsed_.size());
    if (count > 0) {
      std::memcpy(room.data(), unparsed_.data(), count);
      Consume(count);
    } else {
      ADAPTPOOL_ASSIGN_OR_RETURN(count, source_(room));
    }
    body_left_ -= count;
    return count;
  }

  bool body_is_read() const {
    return parser_ && (parser_->chunked() ? parser_->is_done() : body_left_ == 0);
  }

 private:
  absl::StatusOr<size_t> ReadChunks(std::span<std::byte> room) {
    auto& body = parser_->get().body();
    body.data = room.data();
    body.size = room.size();
    framing_bytes_ = 0;
    while (body.size == room.size() && !parser_->is_done()) ADAPTPOOL_RETURN_IF_ERROR(Parse());
    return room.size() - body.size;
  }

  // Takes the parser one step on, or else receives what it lacks for that.
  absl::Status Parse() {
    if (framing_bytes_ == kMaxHeadBytes) return HeadTooLongError();
    if (unparsed_.empty()) return Receive();
    boost::beast::error_code error;
    // What the parser has already kept of the head counts towards its limit.
    const size_t offered = std::min(unparsed_.size(), kMaxHeadBytes - framing_bytes_);
    const bool is_full = framing_bytes_ + offered == kMaxHeadBytes;
    const size_t taken = parser_->put(boost::asio::const_buffer(unparsed_.data(), offered), error);
    framing_bytes_ += taken;
    Consume(taken);
    if (std::distance(parser_->get().begin(), parser_->get().end()) > kMaxHeaders) {
      parser_.reset();  // Frees them, since the connection may linger.
      return absl::OutOfRangeError(
          absl::StrCat("the request has more than ", kMaxHeaders, " headers"));
    }
    if (error == http::error::header_limit) return HeadTooLongError();
    if (error == http::error::need_more) return is_full ? HeadTooLongError() : Receive();
    if (error && error != http::error::need_buffer) return NotHttpError(error.message());
    return absl::OkStatus();
  }

  absl::Status Receive() {
    const size_t kept = unparsed_.size();
    std::memmove(buffer_.data(), unparsed_.data(), kept);
    ADAPTPOOL_ASSIGN_OR_RETURN(const size_t count,
                               source_(std::as_writable_bytes(std::span(buffer_).subspan(kept))));
    unparsed_ = std::span(buffer_).first(kept + count);
    return absl::OkStatus();
  }

  void Consume(size_t count) { unparsed_ = unparsed_.subspan(count); }

  const Source source_;
  std::array<char, kMaxHeadBytes> buffer_;
  std::span<char> unparsed_ = std::span(buffer_).first(0);
  std::optional<http::request_parser<http::buffer_body>> parser_;
  size_t framing_bytes_ = 0;  // Parsed since the head's start, or since the body's latest bytes.
  uint64_t body_left_ = 0;
};

RequestReader::RequestReader(Source source) : state_(std::make_unique<State>(std::move(source))) {}
RequestReader::~RequestReader() = default;

absl::Status RequestReader::AwaitRequest() { return state_->AwaitRequest(); }
absl::StatusOr<RequestHead> RequestReader::ReadHead() { return state_->ReadHead(); }
absl::StatusOr<size_t> RequestReader::ReadBody(std::span<std::byte> room) {
  return state_->ReadBody(room);
}
bool RequestReader::body_is_read() const { return state_->body_is_read(); }

}  // namespace adaptpool::server
