#include "mutate.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <vector>

namespace opsmith::fuzz {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct Field {
  std::uint32_t tag = 0;
  std::uint64_t number = 0;
  std::string bytes{};
  std::vector<Field> fields{};  // In place of `bytes`, if those read as a message.

  std::uint32_t type() const { return tag % 8; }
};
using Message = std::vector<Field>;

// The lite runtime has no reflection, so a message is whatever reads as one with few field numbers.
std::optional<Message> parse(const std::string& bytes) {
  const int size = static_cast<int>(bytes.size());
  google::protobuf::io::CodedInputStream input(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                               size);
  Message message;
  while (input.CurrentPosition() < size) {
    Field& field = message.emplace_back(Field{input.ReadTag()});
    int length = field.type() == kFixed64 ? 8 : 4;
    bool read = field.tag >= 8 && field.tag < 128;
    if (field.type() == kVarint) {
      read = read && input.ReadVarint64(&field.number);
    } else if (field.type() == kDelimited) {
      read = read && input.ReadVarintSizeAsInt(&length) && input.ReadString(&field.bytes, length);
      if (read) field.fields = parse(field.bytes).value_or(Message());
    } else {
      read = read && (field.type() == kFixed64 || field.type() == kFixed32) &&
             input.ReadString(&field.bytes, length);
    }
    if (!read) return std::nullopt;
  }
  return message;
}

void append_varint(std::string& bytes, std::uint64_t number) {
  std::array<std::uint8_t, 10> buffer{};
  bytes.append(buffer.data(), google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(
                                  number, buffer.data()));
}

std::string serialize(const Message& message) {
  std::string bytes;
  for (const Field& field : message) {
    const std::string content = field.fields.empty() ? field.bytes : serialize(field.fields);
    append_varint(bytes, field.tag);
    if (field.type() == kVarint) append_varint(bytes, field.number);
    if (field.type() == kDelimited) append_varint(bytes, content.size());
    bytes += content;
  }
  return bytes;
}

struct Place {
  Message* message;
  std::size_t index;
  int depth;

  Field& field() const { return (*message)[index]; }
};

void list_places(Message& message, int depth, std::vector<Place>& places) {
  for (std::size_t i = 0; i < message.size(); ++i) {
    places.push_back({&message, i, depth});
    list_places(message[i].fields, depth + 1, places);
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void change(Message& root) {
    std::vector<Place> places;
    list_places(root, 0, places);
    const Place place = places[below(places.size())];
    Message& message = *place.message;
    Field& field = place.field();
    switch (below(8)) {
      case 0:
        message.erase(message.begin() + static_cast<std::ptrdiff_t>(place.index));
        return;
      case 1:
        return message.push_back(Field(field));
      case 2:
        return std::swap(field, message[below(message.size())]);
      case 3:  // A field that this message may lack.
        std::erase_if(places, [&](const Place& other) { return other.depth != place.depth; });
        return message.push_back(Field(places[below(places.size())].field()));
      case 4:
      case 5:
        std::erase_if(places, [&](const Place& other) {
          return other.depth != place.depth || other.field().tag != field.tag;
        });
        field = Field(places[below(places.size())].field());
        return;
      default:
        if (field.type() == kVarint) {
          field.number = number_near(field.number);
        } else {
          field.fields.clear();
          change(field.bytes, /*resizable=*/field.type() == kDelimited);
        }
    }
  }

  void change(std::string& bytes, bool resizable) {
    const std::size_t at = below(bytes.size() + 1);
    std::string text;
    if (below(2) == 0) {
      append_varint(text, number_near(below(8)));
    } else {
      text = std::to_string(static_cast<std::int64_t>(number_near(below(8))));
    }
    const std::size_t size = bytes.size();
    bytes.replace(at, below(2) == 0 ? text.size() : below(3), below(8) == 0 ? "" : text);
    if (!resizable) bytes.resize(size);
  }

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  std::uint64_t number_near(std::uint64_t number) {
    const std::array<std::uint64_t, 4> bases = {number, 0, std::uint64_t{1} << below(64),
                                                random_()};
    return bases[below(bases.size())] + below(5) - 2;
  }

  std::mt19937_64 random_;
};

}  // namespace

std::string mutate(const std::string& bytes, unsigned seed) {
  Mutator mutator(seed);
  if (auto message = parse(bytes); message && !message->empty()) {
    mutator.change(*message);
    return serialize(*message);
  }
  std::string changed = bytes;
  mutator.change(changed, /*resizable=*/seed % 4 == 0);
  return changed;
}

}  // namespace opsmith::fuzz
