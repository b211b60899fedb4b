package wire

import (
	"iter"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message is an encoded protocol buffer. What follows a malformed field is absent.
type Message []byte

// AddInts appends a field for each number.
func (m Message) AddInts(field Field, values ...int) Message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
	}
	return m
}

// Add appends a field for each message, or string of bytes.
func (m Message) Add(field Field, values ...Message) Message {
	for _, v := range values {
		m = protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
	}
	return m
}

// AddText appends a field for each string, as [ValidText] gives it.
func (m Message) AddText(field Field, values ...string) Message {
	for _, v := range values {
		m = m.Add(field, Message(ValidText(v)))
	}
	return m
}

// ValidText replaces the bytes that are not UTF-8, for which a parser would refuse the file.
func ValidText(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

// All yields the encoding of each occurrence of a field.
func (m Message) All(field Field) iter.Seq[Message] {
	return func(yield func(Message) bool) {
		for rest := m; len(rest) > 0; {
			number, typ, n := protowire.ConsumeField(rest)
			if n < 0 {
				return
			}
			_, _, tag := protowire.ConsumeTag(rest)
			value := rest[tag:n]
			if typ == protowire.BytesType {
				value, _ = protowire.ConsumeBytes(value)
			}
			if number == field && !yield(value) {
				return
			}
			rest = rest[n:]
		}
	}
}

// At follows a path of fields, by the last occurrence of each. It returns nil if one is absent.
func (m Message) At(path ...Field) Message {
	for _, field := range path {
		var last Message
		for value := range m.All(field) {
			last = value
		}
		m = last
	}
	return m
}

// Text returns a string.
func (m Message) Text(field Field) string { return string(m.At(field)) }

// Texts returns a repeated string.
func (m Message) Texts(field Field) (all []string) {
	for value := range m.All(field) {
		all = append(all, string(value))
	}
	return all
}

// Packed returns the encodings of a repeated number, joined.
func (m Message) Packed(field Field) (joined []byte) {
	for value := range m.All(field) {
		joined = append(joined, value...)
	}
	return joined
}

// Ints returns a repeated integer, whether it is packed or not.
func (m Message) Ints(field Field) (all []int) {
	for rest := m.Packed(field); len(rest) > 0; {
		v, n := protowire.ConsumeVarint(rest)
		if n < 0 {
			break
		}
		all, rest = append(all, int(int64(v))), rest[n:]
	}
	return all
}

// Int returns the last occurrence of an integer, as every parser does, or 0.
func (m Message) Int(field Field) int {
	all := m.Ints(field)
	if len(all) == 0 {
		return 0
	}
	return all[len(all)-1]
}
