#include "server/inference/http_service.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "adaptpool/status_macros.h"
#include "server/inference/codec/json_messages.h"
#include "server/inference/codec/open_api.h"
#include "server/inference/http_call.h"

namespace adaptpool::server {
namespace {

struct Route {
  enum class Kind : uint8_t {
    kServerMetadata,
    kLive,
    kReady,
    kModelMetadata,
    kModelReady,
    kInfer,
    kIndex,
    kOpenApi
  };

  std::vector<std::string> methods() const {
    if (kind == Kind::kInfer) return {"POST"};
    // Triton's clients ask for the index by POST.
    if (kind == Kind::kIndex) return {"GET", "HEAD", "POST"};
    return {"GET", "HEAD"};
  }

  Kind kind;
  absl::StatusOr<Model> model = Model();
};

absl::StatusOr<Route> FindRoute(const std::string& path) {
  using Kind = Route::Kind;
  using Segments = std::vector<std::string>;
  const Segments all = absl::StrSplit(path, '/', absl::SkipEmpty());
  if (all == Segments{"v2"}) return Route{Kind::kServerMetadata};
  if (all == Segments{"v2", "health", "live"}) return Route{Kind::kLive};
  if (all == Segments{"v2", "health", "ready"}) return Route{Kind::kReady};
  if (all == Segments{"v2", "repository", "index"}) return Route{Kind::kIndex};
  if (all == Segments{"v2", "openapi.json"}) return Route{Kind::kOpenApi};
  if (all.size() >= 3 && all[0] == "v2" && all[1] == "models") {
    const bool has_version = all.size() >= 5 && all[3] == "versions";
    const absl::StatusOr<Model> model = FindModel(all[2], has_version ? all[4] : "");
    const Segments rest(all.begin() + (has_version ? 5 : 3), all.end());
    if (rest.empty()) return Route{Kind::kModelMetadata, model};
    if (rest == Segments{"ready"}) return Route{Kind::kModelReady, model};
    if (rest == Segments{"infer"}) return Route{Kind::kInfer, model};
  }
  return absl::NotFoundError(absl::StrCat(
      "there is nothing at ", path,
      "; to pool, POST to a path such as /v2/models/max_pool2d/infer, and see /v2/openapi.json"));
}

absl::StatusOr<std::string> AnswerQuery(const Route& route, const Admission& admission) {
  using Kind = Route::Kind;
  ADAPTPOOL_ASSIGN_OR_RETURN(const Model model, route.model);
  if (route.kind == Kind::kServerMetadata) return EncodeJson(DescribeServer());
  if (route.kind == Kind::kModelMetadata) return EncodeJson(DescribeModel(model));
  if (route.kind == Kind::kOpenApi) return OpenApiDescription();
  if (route.kind == Kind::kLive) return R"({"live":true})";
  if (admission.draining()) return absl::UnavailableError("the server is stopping");
  if (route.kind == Kind::kIndex) return EncodeJsonModelIndex();
  if (route.kind == Kind::kReady) return R"({"ready":true})";
  return absl::StrCat(R"({"name":")", model.name, R"(","ready":true})");
}

}  // namespace

void AnswerHttp(Backend& backend, HttpExchange& exchange) {
  const absl::StatusOr<RequestHead>& head = exchange.head();
  const absl::StatusOr<Route> route = head.ok() ? FindRoute(head->path()) : head.status();
  const bool infers = route.ok() && route->kind == Route::Kind::kInfer;
  if (infers && head->method == "POST") return InferOverHttp(backend, exchange, route->model);

  // A query takes constant time, so it is answered at once and never refused as busy.
  CallRecord record = {.method = Method::kHttpQuery};
  HttpReply reply;
  if (route.ok() && std::ranges::count(route->methods(), head->method) == 0) {
    const std::string allowed = absl::StrJoin(route->methods(), ", ");
    record.status = absl::InvalidArgumentError(
        absl::StrCat("the method is ", head->method, ", but this path allows ", allowed));
    reply = ErrorReply(record.status);
    reply.code = 405;
    absl::StrAppend(&reply.headers, "Allow: ", allowed, "\r\n");
  } else {
    absl::StatusOr<std::string> json =
        route.ok() ? AnswerQuery(*route, backend.admission) : route.status();
    record.status = json.status();
    reply = json.ok() ? HttpReply{.text = *std::move(json)} : ErrorReply(record.status);
  }
  record.sent_bytes = reply.body_bytes();
  record.status.Update(exchange.Send(reply));
  IdentifyHttpCaller(exchange, record);
  backend.metrics.Count(record);
  LogCall(record);
}

}  // namespace adaptpool::server
