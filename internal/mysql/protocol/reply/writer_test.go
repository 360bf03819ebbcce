package reply_test

import (
	"io"
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/protocol/reply"
	"github.com/carpooldb/carpool/internal/mysql/protocol/stream"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
	"github.com/carpooldb/carpool/internal/netloop"
)

type paused struct{}

func (paused) Feed([]byte) (int, error) { return 0, nil }
func (paused) Closed(error)             {}

// written returns the packets that a client gets from write, and checks their sequence numbers.
func written(t *testing.T, caps wire.Capability, write func(*netloop.Task, *reply.Writer)) (packets []string) {
	t.Helper()
	loops, err := netloop.Start(netloop.Options{Loops: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer loops.Close()
	client, err := loops.Connect(func(c *netloop.Conn) netloop.Handler {
		c.Loop().Go(netloop.JobFunc(func(task *netloop.Task) {
			defer c.Close(io.EOF)
			write(task, &reply.Writer{Stream: stream.Stream{Conn: c}, Capabilities: caps})
		}))
		return paused{}
	})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	output, _ := io.ReadAll(client)
	for len(output) > 0 {
		length, seq := wire.Header(output)
		expect(t, "sequence number", seq, byte(len(packets)))
		output = output[wire.HeaderSize:]
		packets = append(packets, string(output[:length]))
		output = output[length:]
	}
	return packets
}

var oneColumn = reply.TextHeader([]string{"a"}, false, 0)

func TestAResultIsWrittenInTheClientsDialect(t *testing.T) {
	definition := string(oneColumn.Definitions[0])
	for caps, want := range map[wire.Capability][]string{
		0:                    {"\x01", definition, "\xfe\x00\x00\x02\x00", "\x01x", "\xfe\x05\x00\x01\x00"},
		wire.CapDeprecateEOF: {"\x01", definition, "\x01x", "\xfe\x00\x00\x01\x00\x05\x00"},
	} {
		got := written(t, caps, func(task *netloop.Task, w *reply.Writer) {
			w.Status = wire.StatusAutocommit
			expect(t, "error", reply.WriteText(task, w, oneColumn, [][]string{{"x"}}), nil)
			counts := w.Finish(wire.OK{Status: wire.StatusInTransaction, Warnings: 5})
			expect(t, "counts", counts, reply.Counts{Columns: 1, Rows: 1})
		})
		expect(t, "packets", got, want)
	}
}

func TestAnErrorEndsAResult(t *testing.T) {
	got := written(t, wire.CapDeprecateEOF, func(_ *netloop.Task, w *reply.Writer) {
		_ = w.Begin(oneColumn)
		w.Error(&wire.Error{Code: 1, Message: "no"})
		w.More = true
		w.Finish(wire.OK{AffectedRows: 3})
	})
	expect(t, "packets", got[2:], []string{"\xff\x01\x00no", "\x00\x03\x00\x08\x00\x00\x00"})
}

func TestRewindTakesBackOnlyWhatHasNotLeft(t *testing.T) {
	const ok = "\x00\x00\x00\x00\x00\x00\x00"
	got := written(t, 0, func(task *netloop.Task, w *reply.Writer) {
		w.Finish(wire.OK{})
		mark := w.Checkpoint()
		_ = reply.WriteText(task, w, oneColumn, [][]string{{"x"}})
		expect(t, "rewound", w.Rewind(mark), true)
		w.Finish(wire.OK{})
		task.Sleep(time.Millisecond) // The loop sends what is written.
		expect(t, "rewound after sending", w.Rewind(mark), false)
	})
	expect(t, "packets", got, []string{ok, ok})
}

func TestSeveralTasksCanWaitForASlowClient(t *testing.T) {
	const tasks, rowsEach = 3, 8
	row := make([]byte, 512<<10)
	got := written(t, 0, func(main *netloop.Task, w *reply.Writer) {
		running := tasks
		for source := range tasks {
			main.Loop().Go(netloop.JobFunc(func(task *netloop.Task) {
				for range rowsEach {
					expect(t, "error", w.Row(task, source, row), nil)
				}
				running--
				main.Wake()
			}))
		}
		deadline := main.Loop().Now() + 10*time.Second
		for running > 0 && main.ParkUntil(deadline) {
		}
		expect(t, "tasks that were never woken", running, 0)
	})
	expect(t, "rows", len(got), tasks*rowsEach)
}
