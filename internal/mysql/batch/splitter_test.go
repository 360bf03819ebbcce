package batch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/carpooldb/carpool/internal/mysql/plan"
	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

// newSplitter returns one for the rows of a merged query, which have one column of text and the extra column.
func newSplitter(requests []*Request, binary bool, extra wire.Column) (*splitter, []*plan.Key) {
	s := &splitter{}
	s.header.Reset(binary)
	for _, column := range []wire.Column{wire.TextColumn("id"), extra} {
		_ = s.header.Add(column.Append(nil, 0), nil, 0)
	}
	return s, s.reset(requests, false)
}

var signedColumn = wire.Column{Type: wire.TypeLongLong}

func answerOf(t *testing.T, s *splitter, member int) []string {
	answer := reply.Buffer{Budget: reply.NewBudget(1000)}
	err := s.writeTo(nil, member, &answer)
	count := min(s.answers[member].found, s.answers[member].limit)
	if err != nil || count != uint64(len(answer.Rows)) || len(answer.Header.Columns) != 1 {
		t.Errorf("%d rows were counted in %+v, with error %v", count, answer, err)
	}
	return textOf(&answer)
}

func TestSplitter(t *testing.T) {
	// Conditions, rows and the members' answers are separated by semicolons. A row ends in its extra column.
	for name, test := range map[string]struct {
		conditions, rows, answers string
		err                       error
	}{
		"integers":             {"id = 2;id = -1;id = 3", "a -1;b 2", "b;a;", nil},
		"a repeated key":       {"id = 1;id = '1';id = 01", "a 1", "a;a;a", nil},
		"the server's order":   {"owner = 1;owner = 2", "c 1;b 2;a 1;c 1", "c a c;b", nil},
		"lists":                {"id IN (3, 1);id IN (3, 2, 3)", "a 1;b 2;c 3", "a c;b c", nil},
		"strings":              {"code = 'y';code = 'x';code = 'y'", "a 1;b 2", "b;a;b", nil},
		"a row for many keys":  {"code = 'x';code = 'X';code = 'y'", "a 3", "a;a;", nil},
		"equal keys in a list": {"name IN ('x', 'X');name IN ('y')", "a 3;a 3;b 4", "a a;b", nil},
		"limits":               {"owner = 1 LIMIT 2;owner = 1 LIMIT 1;owner = 2 LIMIT 5", "a 1;b 1;c 1;d 2", "a b;a;d", nil},
		"padding bits":         {"code = 'x';code = 'y'", "a 14", ";a", nil},

		"a unique key twice":    {"id = 1;id = 2", "a 1;b 1", "", errInexact},
		"a unique string twice": {"code = 'x';code = 'y'", "a 1;b 3", "", errInexact},
		"nobody's key":          {"id = 1;id = 3", "a 2", "", errInexact},
		"nobody's string":       {"code = 'x';code = 'y'", "a 0", "", errInexact},
		"a fraction":            {"id = 0;id = 1", "a 1.0", "", errInexact},
		"a short row":           {"id = 0;id = 1", "a", "", wire.ErrMalformed},
	} {
		s, _ := newSplitter(lookups(t, strings.Split(test.conditions, ";")...), false, signedColumn)
		var err error
		for row := range strings.SplitSeq(test.rows, ";") {
			err = cmp.Or(err, s.add(s.header.Format.Append(nil, bytes.Fields([]byte(row)))))
		}
		expect(t, name, err, test.err)
		if err != nil {
			continue
		}
		s.finish()
		for member, want := range strings.Split(test.answers, ";") {
			expect(t, name, strings.Join(answerOf(t, s, member), " "), want)
		}
	}
}

func TestTheExtraColumnMustBeAnIntegerOfTheKeysSign(t *testing.T) {
	for _, test := range []struct {
		extra wire.Column
		value []byte
		want  error
	}{
		{wire.Column{Type: wire.TypeTiny}, []byte{0xff}, nil},
		{wire.Column{Type: wire.TypeTiny, Flags: wire.FlagUnsigned}, []byte{0xff}, errInexact},
		{wire.Column{Type: wire.TypeTiny}, nil, errInexact},
		{wire.Column{Type: wire.TypeVarString}, []byte{0}, errInexact},
	} {
		s, _ := newSplitter(lookups(t, "id = -1", "id = 0"), true, test.extra)
		err := s.add(s.header.Format.Append(nil, [][]byte{[]byte("a"), test.value}))
		expect(t, fmt.Sprintf("%x of type %d", test.value, test.extra.Type), err, test.want)
	}
}

func TestEachCopyOfARowCountsAgainstTheLimit(t *testing.T) {
	row := wire.RowFormat{}.Append(nil, [][]byte{make([]byte, maxAnswerBytes/3), []byte("1")})
	for members, want := range map[int]error{2: nil, 3: errTooLarge} {
		s, _ := newSplitter(lookups(t, slices.Repeat([]string{"id = 1"}, members)...), false, signedColumn)
		expect(t, "error", s.add(row), want)
	}
}

// The model is a server that runs each lookup alone, on a table whose strings compare without case.
func TestSplittingGivesWhatEachLookupWouldFindAlone(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		column, values := "owner", []string{"-2", "-1", "0", "1", "2", "300"}
		if random.IntN(2) == 0 {
			column = "name"
			values = []string{"'a'", "'A'", "'b'", "'B'", "'c'", "''"}
		}
		pick := func(most int) (picked []string) {
			for range 1 + random.IntN(most) {
				picked = append(picked, values[random.IntN(len(values))])
			}
			return picked
		}
		lists := make([][]string, 1+random.IntN(8))
		var conditions []string
		for member := range lists {
			lists[member] = pick(4)
			conditions = append(conditions, column+" IN ("+strings.Join(lists[member], ",")+")")
		}

		s, keys := newSplitter(lookups(t, conditions...), random.IntN(2) == 0, signedColumn)
		want := make([][]string, len(lists))
		for id, value := range pick(20) {
			found := false
			for member, list := range lists {
				if slices.ContainsFunc(list, func(key string) bool { return strings.EqualFold(key, value) }) {
					want[member] = append(want[member], strconv.Itoa(id))
					found = true
				}
			}
			if found {
				expect(t, fmt.Sprint("error with seed ", seed), s.add(mergedRow(s, keys, id, value)), nil)
			}
		}
		s.finish()
		for member := range lists {
			expect(t, fmt.Sprint(conditions[member], " with seed ", seed), answerOf(t, s, member), want[member])
		}
	}
}

// mergedRow returns what a server sends for a row whose key has the given literal.
func mergedRow(s *splitter, keys []*plan.Key, id int, literal string) []byte {
	extra, _ := strconv.ParseInt(literal, 10, 64)
	for i, key := range keys {
		if strings.EqualFold(string(key.Text()), literal) {
			extra |= 1 << i
		}
	}
	encoded := strconv.AppendInt(nil, extra, 10)
	if s.header.Format.Binary {
		encoded = binary.LittleEndian.AppendUint64(nil, uint64(extra))
	}
	return s.header.Format.Append(nil, [][]byte{[]byte(strconv.Itoa(id)), encoded})
}
