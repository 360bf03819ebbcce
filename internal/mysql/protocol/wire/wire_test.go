package wire

import (
	"bytes"
	"reflect"
	"testing"
)

func TestLongMessagesAreCutIntoPackets(t *testing.T) {
	for size, want := range map[int][]int{0: {0}, MaxChunk - 1: {MaxChunk - 1}, MaxChunk: {MaxChunk, 0}, MaxChunk + 1: {MaxChunk, 1}} {
		framed, next := AppendPacket(nil, 255, make([]byte, size))
		if len(framed) != FramedSize(size) || next != byte(255+len(want)) {
			t.Errorf("%d bytes: framed in %d, next packet %d", size, len(framed), next)
		}
		for i, wantLength := range want {
			length, seq := Header(framed)
			if length != wantLength || seq != byte(255+i) {
				t.Fatalf("%d bytes: packet %d has length %d and number %d", size, i, length, seq)
			}
			framed = framed[HeaderSize+length:]
		}
	}
}

func TestLengthsAtEachBoundary(t *testing.T) {
	for n, size := range map[uint64]int{0: 1, 250: 1, 251: 3, 1<<16 - 1: 3, 1 << 16: 4, 1<<24 - 1: 4, 1 << 24: 9, 1<<64 - 1: 9} {
		encoded := AppendLength(nil, n)
		if r := NewReader(encoded); len(encoded) != size || r.Length() != n || r.Err() != nil {
			t.Errorf("%d is encoded as %x", n, encoded)
		}
	}
}

func TestProofs(t *testing.T) {
	scramble := NewScramble()
	for _, plugin := range []string{PluginNative, PluginSHA2} {
		proof := Proof(plugin, "secret", scramble)
		if !CheckProof(plugin, "secret", scramble, proof) || !CheckProof(plugin, "", scramble, []byte{0}) {
			t.Errorf("%s refuses a right proof", plugin)
		}
		if CheckProof(plugin, "other", scramble, proof) || CheckProof(plugin, "secret", NewScramble(), proof) || CheckProof(plugin, "secret", scramble, nil) {
			t.Errorf("%s accepts a wrong proof", plugin)
		}
	}
}

// stable checks that what was decoded survives being encoded and decoded again.
func stable[T any](t *testing.T, payload []byte, parse func([]byte) (T, error), encode func(*T) []byte) {
	first, err := parse(payload)
	if err != nil {
		return
	}
	encoded := encode(&first)
	second, err := parse(encoded)
	if err != nil || !bytes.Equal(encode(&second), encoded) {
		t.Errorf("%+v became %+v, %v", first, second, err)
	}
}

func FuzzPackets(f *testing.F) {
	const caps = CapProtocol41 | CapSecureConnection | CapPluginAuth | CapLongAuthData | CapConnectWithDB | CapSessionTrack | CapDeprecateEOF | CapExtendedMetadata
	column := TextColumn("name")
	f.Add((&Greeting{Version: "8.4.2", Scramble: NewScramble(), Capabilities: caps, Plugin: PluginSHA2}).Append(nil))
	f.Add((&Login{Capabilities: caps, User: "app", Auth: []byte("proof"), Database: "shop", Plugin: PluginNative}).Append(nil))
	f.Add((&OK{AffectedRows: 300, Info: []byte("Rows"), Changes: []byte{1, 2, 1, 'd'}}).Append(nil, MarkOK, caps))
	f.Add(Errorf(CodeNoSuchTable, "gone").Append(nil, caps))
	f.Add(column.Append(nil, caps))
	f.Add((&Execute{ID: 1, Params: []Param{{Type: TypeLong, Value: []byte{1, 0, 0, 0}}, {Type: TypeNull}, {Type: TypeString, Value: []byte("x")}}}).Append(nil))
	f.Fuzz(func(t *testing.T, payload []byte) {
		stable(t, payload, ParseGreeting, func(g *Greeting) []byte { return g.Append(nil) })
		stable(t, payload, ParseOK, func(ok *OK) []byte { return ok.Append(nil, MarkOK, caps) })
		stable(t, payload, ParsePrepared, func(p *Prepared) []byte { return p.Append(nil) })
		stable(t, payload, func(b []byte) (Column, error) { return ParseColumn(b, caps) }, func(c *Column) []byte { return c.Append(nil, caps) })
		stable(t, payload, func(b []byte) (Execute, error) {
			e := Execute{Params: make([]Param, 3)}
			return e, e.Parse(b)
		}, func(e *Execute) []byte { return e.Append(nil) })
		for _, binary := range []bool{false, true} {
			format := RowFormat{Binary: binary, Types: []Type{TypeLong, TypeVarString, TypeDateTime}}
			stable(t, payload, func(b []byte) ([][]byte, error) { return format.Split(nil, b) }, func(v *[][]byte) []byte { return format.Append(nil, *v) })
		}
		if login, err := ParseLogin(payload); err == nil && login.Capabilities.Has(caps) {
			if again, err := ParseLogin(login.Append(nil)); err != nil || !reflect.DeepEqual(again, login) {
				t.Errorf("%+v became %+v, %v", login, again, err)
			}
		}
		_, _ = ParseChangeUser(payload, Login{Capabilities: caps})
		ParseAuthSwitch(payload)
		NextChange(payload)
		if e := ParseError(payload); len(e.State) != len(generalState) {
			t.Errorf("state %q", e.State)
		}
	})
}

func TestRowsConvertBetweenWidths(t *testing.T) {
	from, to := RowFormat{true, []Type{TypeLongLong, TypeBlob}}, RowFormat{true, []Type{TypeShort, TypeVarString}}
	if !from.Fits(to) || from.Fits(RowFormat{true, []Type{TypeDouble, TypeBlob}}) {
		t.Error("the wrong formats fit")
	}
	row := func(number string) []byte { return from.Append(nil, [][]byte{[]byte(number), []byte("x")}) }
	got, err := from.Convert(row("\xfe\xff\xff\xff\xff\xff\xff\xff"), make([]Column, 2), to)
	if want := to.Append(nil, [][]byte{{0xFE, 0xFF}, []byte("x")}); err != nil || !bytes.Equal(got, want) {
		t.Errorf("-2 became %q, %v", got, err)
	}
	if _, err := from.Convert(row("\x00\x00\x01\x00\x00\x00\x00\x00"), make([]Column, 2), to); err == nil {
		t.Error("65536 fits in two bytes")
	}
}
