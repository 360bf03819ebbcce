package role

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestElect(t *testing.T) {
	var (
		readOnly = Candidate{}
		writable = Candidate{Claim: Claim{Writable: true}}
		down     = Candidate{Failure: "is unreachable"}
		pending  = Candidate{Pending: true}
		previous = Candidate{Claim: Claim{Writable: true}, WasPrimary: true}
		leader   = Candidate{Claim: Claim{Writable: true, Grouped: true, GroupPrimary: true}}
		follower = Candidate{Claim: Claim{Writable: true, Grouped: true}}
		outsider = Candidate{Claim: Claim{Writable: true, Grouped: true, Outside: "is OFFLINE in its group"}}
		denied   = Candidate{Claim: Claim{Writable: true, Grouped: true, GroupDenied: errors.New("denied")}}
	)
	const dispute = " each claim to be the primary; set read_only on all but one"
	for _, test := range []struct {
		name       string
		candidates []Candidate
		want       string // the primary's address, or the outage
		pending    bool
	}{
		{"a lone server, whatever its state", []Candidate{down}, "a", false},
		{"the only writable server", []Candidate{down, writable, readOnly}, "b", false},
		{"the group outranks read_only", []Candidate{writable, outsider, leader}, "c", false},
		{"read_only decides if the group cannot be read", []Candidate{readOnly, denied}, "b", false},
		{"one server that can read the group is enough", []Candidate{denied, leader}, "b", false},
		{"two claims", []Candidate{writable, readOnly, writable}, "a and c" + dispute, false},
		{"being the primary does not win a dispute", []Candidate{previous, writable}, "a and b" + dispute, false},
		{"no claim", []Candidate{down, readOnly}, "there is no primary: a is unreachable; b is read-only", false},
		{"no claim in a group", []Candidate{outsider, follower}, "there is no primary: a is OFFLINE in its group; b is not its group's primary", false},
		{"a new primary waits for every answer", []Candidate{writable, pending}, "there is no primary: a is writable; b has not answered yet", true},
		{"the old primary does not", []Candidate{previous, pending}, "a", false},
		{"nor before its own answer", []Candidate{pending, {Pending: true, WasPrimary: true}}, "b", false},
		{"a demoted primary has no claim", []Candidate{{WasPrimary: true}, writable}, "b", false},
	} {
		for i := range test.candidates {
			test.candidates[i].Address = string(rune('a' + i))
		}
		e := Elect(test.candidates)
		got := e.Outage
		if e.Primary >= 0 {
			got += test.candidates[e.Primary].Address
		}
		if got != test.want || e.Pending != test.pending {
			t.Errorf("%s: got %q, pending %t; want %q", test.name, got, e.Pending, test.want)
		}
	}
}

type refusal uint16

func (r refusal) Error() string { return fmt.Sprint("error ", uint16(r)) }

// A script answers each query with its next item: an error, or lines of values under a line of column names.
type script []any

func (s *script) Query(string) (columns []string, rows [][]string, err error) {
	next := (*s)[0]
	*s = (*s)[1:]
	if err, ok := next.(error); ok {
		return nil, nil, err
	}
	for line := range strings.SplitSeq(next.(string), "\n") {
		rows = append(rows, strings.Split(line, ","))
	}
	return rows[0], rows[1:], nil
}

func (*script) RefusalCode(err error) uint16 {
	code, _ := errors.AsType[refusal](err)
	return uint16(code)
}

func TestReadGroup(t *testing.T) {
	const named, head = "name\ngroup", "self,state,role\n"
	for _, test := range []struct {
		answers script
		want    Claim
	}{
		{script{refusal(1193)}, Claim{}},
		{script{"name\n"}, Claim{}},
		{script{named, refusal(1142)}, Claim{Grouped: true, GroupDenied: refusal(1142)}},
		{script{named, head + "1,ONLINE,PRIMARY\n0,ONLINE,SECONDARY\n0,UNREACHABLE,SECONDARY"}, Claim{Grouped: true, GroupPrimary: true}},
		{script{named, head + "0,ONLINE,PRIMARY\n1,ONLINE,SECONDARY"}, Claim{Grouped: true}},
		{script{named, head + "1,ONLINE,PRIMARY\n0,UNREACHABLE,SECONDARY"}, Claim{Grouped: true, Outside: "cannot reach a majority of its group"}},
		{script{named, head + "1,RECOVERING,SECONDARY"}, Claim{Grouped: true, Outside: "is RECOVERING in its group"}},
		{script{named, head + ",OFFLINE,"}, Claim{Grouped: true, Outside: "is OFFLINE in its group"}},
	} {
		var got Claim
		answers := test.answers
		if err := got.ReadGroup(&answers); err != nil || got != test.want {
			t.Errorf("%q: got %+v, %v; want %+v", test.answers, got, err, test.want)
		}
	}
	lost := errors.New("lost")
	for _, answers := range []script{{lost}, {named, lost}} {
		if err := new(Claim).ReadGroup(&answers); !errors.Is(err, lost) {
			t.Errorf("a lost connection gave %v", err)
		}
	}
}

func TestReadReplication(t *testing.T) {
	const mySQL = "Replica_IO_Running,Replica_SQL_Running,Seconds_Behind_Source,Last_IO_Errno,Last_SQL_Errno"
	const mariaDB = "Slave_IO_Running,Slave_SQL_Running,Seconds_Behind_Master,Last_IO_Errno,Last_SQL_Errno"
	for answer, want := range map[string]Replication{
		mySQL:                     {},
		mySQL + "\nYes,Yes,0,0,0": {Sources: 1},
		mariaDB + "\nYes,Yes,5,0,0\nYes,Yes,1,0,0": {Sources: 2, Lag: 4 * time.Second},
		mariaDB + "\nYes,No,,0,1062":               {Sources: 1, Stopped: "Slave_IO_Running=Yes, Slave_SQL_Running=No, Last_IO_Errno=0, Last_SQL_Errno=1062"},
	} {
		if got, err := ReadReplication(&script{answer}, strings.HasPrefix(answer, mariaDB)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", answer, got, err, want)
		}
	}
	if _, err := ReadReplication(&script{mariaDB}, false); err == nil {
		t.Error("a status without the expected columns was accepted")
	}
}
