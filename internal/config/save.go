package config

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Save applies to the file at path the changes that lead from loaded to running.
// The rest of its text stays as it is, with any edits made since it was loaded.
// The file is replaced in one step, and only by a text that reads back as intended.
func Save(path string, loaded, running *Config) error {
	err := updateFile(path, func(data []byte) ([]byte, error) {
		return rewrite(data, loaded, running, os.LookupEnv)
	})
	if located, ok := errors.AsType[*Error](err); ok {
		located.File = path
	} else if err != nil {
		return &Error{File: path, Cause: err.Error()}
	}
	return err
}

func rewrite(data []byte, loaded, running *Config, lookupEnv func(string) (string, bool)) ([]byte, error) {
	present, err := Parse("", data, lookupEnv)
	if err != nil {
		return nil, err
	}
	want, err := withChanges(present, loaded, running)
	if err != nil {
		return nil, err
	}
	changes := Changes(present, want)
	if changes == nil {
		return data, nil
	}
	edited, err := editFile(data, present, want)
	if err == nil {
		err = verifyEdit(edited, data, want, lookupEnv)
	}
	if err != nil {
		return nil, errorAt(0, "cannot save %s: %v; the file is unchanged", strings.Join(changes, ", "), err)
	}
	return edited, nil
}

var (
	anyLineEnd  = regexp.MustCompile(`\r\n?|\n`)
	lastLineEnd = regexp.MustCompile(`(\r\n?|\n)$`)
	anyAlias    = regexp.MustCompile(`[\s\[,]\*\S`)
)

func editFile(data []byte, present, want *Config) ([]byte, error) {
	text, encode := unwrapText(data)
	if !bytes.Equal(encode(text), data) {
		return nil, errors.New("the file is not valid UTF-16")
	}
	e := editor{sheet: sheet{newline: cmp.Or(anyLineEnd.FindString(text), "\n")}}
	unfinished := text != "" && !lastLineEnd.MatchString(text)
	if unfinished {
		text += e.newline
	}
	if e.load(text); e.err != nil {
		return nil, e.err
	}
	comments := e.commentsIn(extent{0, len(e.text)})
	if e.editConfig(present, want); e.err != nil {
		return nil, e.err
	}
	if !slices.Equal(comments, e.commentsIn(extent{0, len(e.text)})) {
		return nil, errLayout
	}
	if unfinished {
		return encode(lastLineEnd.ReplaceAllString(e.text, "")), nil
	}
	return encode(e.text), nil
}

// unwrapText returns data as UTF-8 without a byte-order mark, and the way back.
func unwrapText(data []byte) (text string, encode func(string) []byte) {
	var order binary.AppendByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		data, order = fromUTF16(data, binary.LittleEndian), binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		data, order = fromUTF16(data, binary.BigEndian), binary.BigEndian
	}
	text = strings.TrimLeft(string(data), "\ufeff")
	mark := string(data[:len(data)-len(text)])
	return text, func(text string) (encoded []byte) {
		if order == nil {
			return []byte(mark + text)
		}
		for _, unit := range utf16.Encode([]rune(mark + text)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return encoded
	}
}

func verifyEdit(edited, original []byte, want *Config, lookupEnv func(string) (string, bool)) error {
	got, err := Parse("", edited, lookupEnv)
	if located, ok := errors.AsType[*Error](err); ok {
		return errors.New("the result would not load: " + located.Cause)
	}
	if err == nil && reflect.DeepEqual(withNilLists(got), withNilLists(want)) {
		return nil
	}
	if text, _ := unwrapText(original); anyAlias.MatchString(text) {
		return errShared
	}
	return errLayout
}

// withNilLists is for DeepEqual, to which an empty list is not an absent one.
func withNilLists(c *Config) *Config {
	c = c.Clone()
	if m := c.MySQL; m != nil {
		m.Allow, m.Block = append([]string(nil), m.Allow...), append([]string(nil), m.Block...)
		for i, n := range m.Nodes {
			m.Nodes[i].Replicas, m.Nodes[i].Drained = append([]Replica(nil), n.Replicas...), append([]string(nil), n.Drained...)
		}
	}
	return c
}

func (e *editor) editConfig(present, want *Config) {
	original := e.tree
	for _, path := range changedSettings(present, want) {
		var t trail
		for name := range strings.SplitSeq(path, ".") {
			t = append(t, name)
		}
		var p printer
		want.settable(path).write(&p)
		e.set(t, strings.TrimSpace(p.out.String()))
	}
	if want.MySQL == nil {
		return
	}
	e.editTexts(trail{"mysql", "allow"}, present.MySQL.Allow, want.MySQL.Allow, yamlString)
	e.editTexts(trail{"mysql", "block"}, present.MySQL.Block, want.MySQL.Block, yamlString)
	for i := range want.MySQL.Nodes {
		t := trail{"mysql", "nodes", i}
		source := t.follow(original)
		e.restoreNode(t, source)
		e.editNode(t, source, &present.MySQL.Nodes[i], &want.MySQL.Nodes[i])
	}
}

func (e *editor) editTexts(t trail, was, now []string, spell func(string) string) {
	e.editList(t, indexesNotIn(was, now), namesOf(itemsNotIn(now, was), spell))
}

// restoreNode overrides what a node has just inherited from the edits to an earlier one.
func (e *editor) restoreNode(t trail, source *node) {
	for _, k := range [][2]string{{"primary", ""}, {"replicas", "[]"}, {"drained", "[]"}, {"weight", "1"}} {
		name, absent := k[0], k[1]
		spell := func(n *node) string {
			if n.isEmpty() {
				return absent
			}
			return unexpanded(n)
		}
		if was := spell(source.at(name)); e.err == nil && was != spell(t.to(name).follow(e.tree)) {
			e.set(t.to(name), was)
		}
	}
}

func (e *editor) editNode(t trail, source *node, was, now *Node) {
	spell := newServerSpelling(source, was)
	// First, because its items may be aliases of servers that are about to go.
	e.editTexts(t.to("drained"), was.Drained, now.Drained, spell.address)
	if was.Primary != now.Primary {
		e.set(t.to("primary"), spell.address(now.Primary))
	}
	if was.Weight != now.Weight {
		e.set(t.to("weight"), spell.weight(now.Servers()[0]))
	}
	old := addressesIn(was.Replicas)
	var added []string
	for _, replica := range now.Replicas {
		switch i := slices.Index(old, replica.Address); {
		case i < 0:
			added = append(added, spell.replica(replica))
		case was.Replicas[i].Weight != replica.Weight:
			e.spellOut(t.to("replicas", i), replicaSchema.shorthand)
			e.set(t.to("replicas", i, "weight"), spell.weight(replica))
		}
	}
	e.editList(t.to("replicas"), indexesNotIn(old, addressesIn(now.Replicas)), added)
}

// A serverSpelling remembers which addresses and weights a node takes from the
// environment, so that they still do when they are written in another place.
type serverSpelling struct {
	addresses map[string]string
	weights   map[Replica]string
}

func newServerSpelling(source *node, n *Node) serverSpelling {
	s := serverSpelling{map[string]string{}, map[Replica]string{}}
	servers := n.Servers()
	for i, item := range append([]*node{source}, source.at("replicas").asList()...) {
		for _, address := range []*node{item, item.at("address"), item.at("primary")} {
			if reference.MatchString(address.text) {
				s.addresses[servers[i].Address] = unexpanded(address)
			}
		}
		if weight := item.at("weight"); reference.MatchString(weight.text) {
			s.weights[servers[i]] = unexpanded(weight)
		}
	}
	return s
}

func (s serverSpelling) address(address string) string {
	return cmp.Or(s.addresses[address], yamlString(address))
}

func (s serverSpelling) weight(r Replica) string { return cmp.Or(s.weights[r], strconv.Itoa(r.Weight)) }

func (s serverSpelling) replica(r Replica) string {
	if s.weight(r) == "1" {
		return s.address(r.Address)
	}
	return "{address: " + s.address(r.Address) + ", weight: " + s.weight(r) + "}"
}
