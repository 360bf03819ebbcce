package kv

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

const (
	histories      = 40
	historyClients = 6
	historyLength  = 50 // for each client
	historyKeys    = 4
)

// A world is the counters and queues of one history. A queue's items are one byte each.
type world struct {
	counters [historyKeys]int
	queues   [historyKeys]string
}

// An action is some requests, and a model that changes a world as they should and returns the last one's reply.
type action struct {
	step  step
	model func(w *world) string
}

var worldModel = porcupine.Model{
	Init: func() any { return world{} },
	Step: func(state, input, output any) (bool, any) {
		w := state.(world)
		legal := input.(action).model(&w) == output
		return legal, w
	},
}

const (
	swapScript = `local a, b = redis.call('GET', KEYS[1]), redis.call('GET', KEYS[2])
		redis.call('SET', KEYS[1], b) redis.call('SET', KEYS[2], a) return {a, b}`
	undeclaredScript = `return redis.call('INCRBY', ARGV[1], #redis.call('GET', ARGV[2]))`
)

// randomAction works on keys that begin with prefix, so that each history meets other stripes.
func randomAction(random *rand.Rand, prefix string) action {
	counter := func(i int) string { return fmt.Sprint(prefix, "counter", i) }
	queue := func(i int) string { return fmt.Sprint(prefix, "queue", i) }
	order, n := random.Perm(historyKeys), 1+random.IntN(1000)
	i, j, number, item := order[0], order[1], strconv.Itoa(n), string(rune('a'+n%26))
	readAll := request{"MGET"}
	for k := range historyKeys {
		readAll = append(readAll, counter(k))
	}
	return oneOf(random, []action{
		{step{{"GET", counter(i)}}, func(w *world) string { return fmt.Sprintf(`"%d"`, w.counters[i]) }},
		{step{{"INCR", counter(i)}}, func(w *world) string {
			w.counters[i]++
			return fmt.Sprint(":", w.counters[i])
		}},
		{step{readAll}, func(w *world) string {
			var texts []string
			for _, value := range w.counters {
				texts = append(texts, strconv.Itoa(value))
			}
			return fmt.Sprintf("*%q", texts)
		}},
		{step{{"MSET", counter(i), number, counter(j), number}}, func(w *world) string {
			w.counters[i], w.counters[j] = n, n
			return "+OK"
		}},
		{step{{"COPY", counter(i), counter(j), "REPLACE"}}, func(w *world) string {
			w.counters[j] = w.counters[i]
			return ":1"
		}},
		{step{{"MULTI"}, {"DECRBY", counter(i), number}, {"INCRBY", counter(j), number}, {"RPUSH", queue(i), item}, {"EXEC"}}, func(w *world) string {
			w.counters[i] -= n
			w.counters[j] += n
			w.queues[i] += item
			return fmt.Sprintf("*[:%d :%d :%d]", w.counters[i], w.counters[j], len(w.queues[i]))
		}},
		{step{{"EVAL", swapScript, "2", counter(i), counter(j)}}, func(w *world) string {
			w.counters[i], w.counters[j] = w.counters[j], w.counters[i]
			return fmt.Sprintf(`*["%d" "%d"]`, w.counters[j], w.counters[i])
		}},
		{step{{"EVAL", undeclaredScript, "0", counter(i), counter(j)}}, func(w *world) string {
			w.counters[i] += len(strconv.Itoa(w.counters[j]))
			return fmt.Sprint(":", w.counters[i])
		}},
		{step{{"LMOVE", queue(i), queue(j), "LEFT", "RIGHT"}}, func(w *world) string {
			if w.queues[i] == "" {
				return "$null"
			}
			moved := w.queues[i][:1]
			w.queues[i], w.queues[j] = w.queues[i][1:], w.queues[j]+moved
			return strconv.Quote(moved)
		}},
		{step{{"BLPOP", queue(i), queue(j), "0.001"}}, func(w *world) string {
			for _, k := range []int{i, j} {
				if q := w.queues[k]; q != "" {
					w.queues[k] = q[1:]
					return fmt.Sprintf("*[%q %q]", queue(k), q[:1])
				}
			}
			return "*null"
		}},
		{step{{"RENAME", queue(i), queue(j)}}, func(w *world) string {
			if w.queues[i] == "" {
				return "-ERR no such key"
			}
			w.queues[i], w.queues[j] = "", w.queues[i]
			return "+OK"
		}},
	})
}

func recordHistory(t *testing.T, clients []*wire, round int) []porcupine.Operation {
	prefix := fmt.Sprint(round, ":")
	for i := range historyKeys {
		clients[0].expect(t, fmt.Sprint("SET ", prefix, "counter", i, " 0"), "+OK")
	}
	start, seen := time.Now(), make([][]porcupine.Operation, len(clients))
	var running sync.WaitGroup
	for id, client := range clients {
		running.Go(func() {
			random := rand.New(rand.NewPCG(*seed, uint64(round*len(clients)+id)))
			for range historyLength {
				a, called := randomAction(random, prefix), time.Since(start)
				answers, err := client.exchange(a.step...)
				if err != nil {
					t.Error(err)
					return
				}
				seen[id] = append(seen[id], porcupine.Operation{
					ClientId: id, Input: a, Call: int64(called), Output: answers[len(answers)-1].String(), Return: int64(time.Since(start)),
				})
			}
		})
	}
	running.Wait()
	return slices.Concat(seen...)
}

func TestHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	addr := startStore(t, "dir: "+t.TempDir())
	var clients []*wire
	for range historyClients {
		clients = append(clients, dialWire(t, addr))
	}
	for round := 0; round < histories && !t.Failed(); round++ {
		history := recordHistory(t, clients, round)
		if result := porcupine.CheckOperationsTimeout(worldModel, history, timeout); result != porcupine.Ok {
			for _, op := range history {
				t.Logf("client %d, %d to %d ns: %s gave %s", op.ClientId, op.Call, op.Return, op.Input.(action).step, op.Output)
			}
			t.Fatalf("seed %d, history %d: %s", *seed, round, result)
		}
	}
}

// A client that no one knows of is what a lost update looks like.
func TestTheCheckerRejectsAnUnexplainedWrite(t *testing.T) {
	t.Parallel()
	history := recordHistory(t, []*wire{dialWire(t, startStore(t))}, 0)
	if !porcupine.CheckOperations(worldModel, history) {
		t.Fatal("the whole history was rejected")
	}
	history = slices.DeleteFunc(history, func(op porcupine.Operation) bool { return op.Input.(action).step[0][0] == "MULTI" })
	if porcupine.CheckOperations(worldModel, history) {
		t.Error("the history passed without its transactions")
	}
}
