#include "nix/json.h"

#include <fmt/format.h>

#include <limits>
#include <nlohmann/json.hpp>

namespace kiln::nix {
namespace {

using Json = nlohmann::json;

// Bytes that are not UTF-8 pass through, which the library's own writer does not allow.
void AppendQuoted(std::string& out, std::string_view text) {
  out += '"';
  for (const char c : text) {
    switch (c) {
      case '"': out += "\\\""; break;
      case '\\': out += "\\\\"; break;
      case '\n': out += "\\n"; break;
      case '\r': out += "\\r"; break;
      case '\t': out += "\\t"; break;
      default:
        if (static_cast<unsigned char>(c) < ' ') {
          out += fmt::format("\\u{:04x}", static_cast<int>(c));
        } else {
          out += c;
        }
    }
  }
  out += '"';
}

void AppendJson(std::string& out, const Json& json) {
  if (json.is_string()) {
    AppendQuoted(out, json.get_ref<const std::string&>());
  } else if (json.is_number_float()) {
    out += fmt::format("{:g}", json.get<double>());
  } else if (json.is_primitive()) {
    out += json.dump();
  } else {
    out += json.is_array() ? '[' : '{';
    for (auto item = json.begin(); item != json.end(); ++item) {
      if (item != json.begin()) out += ',';
      if (json.is_object()) {
        AppendQuoted(out, item.key());
        out += ':';
      }
      AppendJson(out, *item);
    }
    out += json.is_array() ? ']' : '}';
  }
}

class JsonMaker {
 public:
  explicit JsonMaker(Evaluator& evaluator) : e_(evaluator) {}

  Json Convert(Value* cell, int depth) {
    if (depth > kMostDepth) e_.Fail("infinite recursion, or a value too deeply nested for JSON");
    const Value& value = e_.Force(cell);
    // A value can share its parts; its JSON cannot.
    bytes_ += kBytesPerNode + (value.type == Type::kString ? value.text.size() : 0);
    e_.CheckRoomFor(bytes_);
    switch (value.type) {
      case Type::kNull: return nullptr;
      case Type::kBool: return value.boolean;
      case Type::kInt: return value.integer;
      case Type::kFloat: return value.real;
      case Type::kAttrs: return ConvertAttrs(value, depth);
      case Type::kList: {
        Json array = Json::array();
        for (Value* element : value.list) array.push_back(Convert(element, depth + 1));
        return array;
      }
      default: return e_.Coerce(value, Coercion::kInterpolation);
    }
  }

 private:
  static constexpr int kMostDepth = 1000;
  static constexpr size_t kBytesPerNode = 128;

  Json ConvertAttrs(const Value& value, int depth) {
    if (Find(value.attrs, "__toString") != nullptr) {
      return e_.Coerce(value, Coercion::kInterpolation);
    }
    if (const Attr* path = Find(value.attrs, "outPath")) return Convert(path->value, depth + 1);
    Json object = Json::object();
    for (const Attr& attr : value.attrs) {
      object[std::string(attr.name)] = Convert(attr.value, depth + 1);
    }
    return object;
  }

  Evaluator& e_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

Json ToJson(Evaluator& evaluator, Value* value) { return JsonMaker(evaluator).Convert(value, 0); }

std::string ToJsonText(Evaluator& evaluator, Value* value) {
  std::string text;
  AppendJson(text, ToJson(evaluator, value));
  return text;
}

Value FromJson(Evaluator& evaluator, const Json& json) {
  evaluator.CountSteps();
  const auto child = [&](const Json& item) { return evaluator.New(FromJson(evaluator, item)); };
  if (json.is_array()) {
    std::vector<Value*> elements;
    for (const Json& item : json) elements.push_back(child(item));
    return evaluator.MakeList(elements);
  }
  if (json.is_object()) {
    std::vector<Attr> attrs;
    for (const auto& item : json.items()) {
      attrs.push_back({evaluator.MakeString(item.key()).text, child(item.value())});
    }
    return evaluator.MakeAttrs(std::move(attrs));
  }
  if (json.is_number_unsigned() &&
      json.get<std::uint64_t>() > std::uint64_t{std::numeric_limits<std::int64_t>::max()}) {
    evaluator.Fail("integer overflow");
  }
  if (json.is_string()) return evaluator.MakeString(json.get_ref<const std::string&>());
  if (json.is_number_integer()) return Value::Int(json.get<std::int64_t>());
  if (json.is_number_float()) return Value::Float(json.get<double>());
  if (json.is_boolean()) return Value::Bool(json.get<bool>());
  return {};
}

std::string Summarize(const Value& value) {
  std::string text;
  switch (value.type) {
    case Type::kBool: return value.boolean ? "true" : "false";
    case Type::kInt: return std::to_string(value.integer);
    case Type::kFloat: return fmt::format("{:g}", value.real);
    case Type::kString:
    case Type::kPath: return std::string(value.text);
    case Type::kList: return fmt::format("[ {} elements ]", value.list.size());
    case Type::kAttrs:
      for (const Attr& attr : value.attrs) text += fmt::format("{} = ...; ", attr.name);
      return "{ " + text + "}";
    default: return std::string(TypeName(value.type));
  }
}

}  // namespace kiln::nix
