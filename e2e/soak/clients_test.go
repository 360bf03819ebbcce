package soak_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/redis/go-redis/v9"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/frame"
)

// paced keeps the load, and so the files, bounded.
func paced(ctx context.Context, pause time.Duration, act func()) (times int) {
	for ; ctx.Err() == nil; times++ {
		act()
		time.Sleep(pause)
	}
	return times
}

// lookUp may get an error while a node restarts, and never a wrong answer.
func (r *rig) lookUp(ctx context.Context) {
	db := r.open()
	defer db.Close()
	db.SetMaxIdleConns(16)
	var clients sync.WaitGroup
	for range 16 {
		clients.Go(func() {
			failed := 0
			if asked := paced(ctx, 5*time.Millisecond, func() {
				id, name := rand.IntN(rows), ""
				if err := db.QueryRow("SELECT name FROM items WHERE id = ?", id).Scan(&name); errors.Is(err, sql.ErrNoRows) || err == nil && name != fmt.Sprint("item ", id) {
					r.Errorf("item %d is %q (%v)", id, name, err)
				} else if err != nil {
					failed++
				}
			}); failed > asked/2 {
				r.Errorf("%d of %d lookups failed", failed, asked)
			}
		})
	}
	clients.Wait()
}

// transfer moves stock between shards, so its sum stays zero.
func (r *rig) transfer(ctx context.Context) {
	db := r.open()
	defer db.Close()
	done := 0
	paced(ctx, 20*time.Millisecond, func() {
		from := rand.IntN(rows - 2)
		if _, err := db.Exec(fmt.Sprintf("UPDATE items SET stock = stock + IF(id = %d, -1, 1) WHERE id IN (%[1]d, %d)", from, from+2)); err == nil {
			done++
		}
	})
	r.Logf("%d transfers", done)
	harness.Eventually(r.T, "the stock to add up", func() bool {
		sum := -1
		return db.QueryRow("SELECT SUM(stock) FROM items").Scan(&sum) == nil && sum == 0 && done > 0
	})
}

func (r *rig) count(ctx context.Context) {
	client := redis.NewClient(&redis.Options{Addr: r.doors["kv"], MaxRetries: -1, ReadTimeout: time.Minute})
	defer client.Close()
	client.Set(r.Context(), "big", strings.Repeat("x", 1<<20), 0)
	var want int64
	r.Logf("%d increments", paced(ctx, time.Millisecond, func() {
		want++
		client.Set(r.Context(), fmt.Sprint("brief:", want), strings.Repeat("y", 500), time.Second)
		if got, err := client.Incr(r.Context(), "count").Result(); got != want {
			r.Errorf("the count is %d, not %d (%v)", got, want, err)
			want = got
		}
	}))
}

func (r *rig) send(ctx context.Context) {
	var clients []*frame.Client
	for _, topic := range []string{"rows", "stream"} {
		client, err := frame.NewClient(r.doors["ingest"], frame.Options{Topic: topic, Name: "good"})
		must(r.T, err)
		defer client.Close()
		clients = append(clients, client)
	}
	sent := paced(ctx, 2*time.Millisecond, func() {
		for _, client := range clients {
			if err := client.Send(r.Context(), []byte("event")); err != nil {
				r.Error(err)
			}
		}
	})
	if err := errors.Join(clients[0].Flush(r.Context()), clients[1].Flush(r.Context())); err != nil {
		r.Error(err)
	}
	db := r.open()
	defer db.Close()
	r.Logf("%d events", sent)
	harness.Eventually(r.T, "each event to be stored once", func() bool {
		stored := 0
		return db.QueryRow("SELECT COUNT(*) FROM events WHERE client = 'good'").Scan(&stored) == nil && stored == sent
	})
}

func query(text string) string { return string([]byte{byte(len(text) + 1), 0, 0, 0, 3}) + text }

// rudeRequests are sent whole or in part, and their answers are read slowly or not at all.
func rudeRequests(door string) []string {
	login, _ := frame.AppendConn(nil, frame.Login{Topic: "rows", Name: "rude"})
	event := string(frame.AppendSubmit(nil, frame.ID{byte(rand.IntN(256))}, []byte("event")))
	return map[string][]string{
		"mysql": {
			query("SELECT name, REPEAT('x', 4000) FROM items ORDER BY name"), query("SELECT SLEEP(0.5)"), query("SELECT name FROM items WHERE id = 7"),
			query("SELECT COUNT(*) FROM items a JOIN items b ON a.stock = b.id WHERE a.id < 9"), query("SET @a = 1") + query("CREATE TEMPORARY TABLE t (a INT)"),
			query("BEGIN") + query("UPDATE items SET stock = stock + 1 WHERE id IN (1000001, 1000003)"),
		},
		"kv":     {strings.Repeat("GET big\r\n", 8), "SUBSCRIBE news\r\n", "BLPOP none 0\r\n", "WATCH count\r\nMULTI\r\nINCR count\r\n", "*2\r\n$3\r\nGET\r\n$9999999\r\nx", "EVAL 'return 1' 0\r\n"},
		"ingest": {strings.Repeat(event, 20000), string(login) + strings.Repeat(event, 20), "\x00\x00\x00\x02"},
	}[door]
}

func (r *rig) misbehave() {
	door := []string{"mysql", "kv", "ingest"}[rand.IntN(3)]
	conn, err := net.Dial("tcp", r.doors[door])
	if err != nil {
		r.Error(err)
		return
	}
	defer conn.Close()
	if door == "mysql" && rand.IntN(5) > 0 && r.logIn(conn) != nil {
		return
	}
	requests := rudeRequests(door)
	request := requests[rand.IntN(len(requests))]
	if rand.IntN(4) == 0 {
		request = request[:rand.IntN(len(request))]
	}
	_ = conn.SetDeadline(time.Now().Add(rand.N(3 * time.Second)))
	_, _ = conn.Write([]byte(request))
	switch tcp := conn.(*net.TCPConn); rand.IntN(4) {
	case 0:
		_ = tcp.SetLinger(0) // so that closing resets it
	case 1:
		_ = tcp.CloseWrite()
		time.Sleep(rand.N(3 * time.Second))
	case 2:
		for err == nil {
			time.Sleep(50 * time.Millisecond)
			_, err = conn.Read(make([]byte, 1000))
		}
	}
}

// logIn has the driver do that, on a connection that it is then not asked about again.
func (r *rig) logIn(conn net.Conn) error {
	cfg, _ := mysql.ParseDSN(account + "@/shop")
	cfg.DialFunc = func(context.Context, string, string) (net.Conn, error) { return abandoned{conn}, nil }
	connector, _ := mysql.NewConnector(cfg)
	client, err := connector.Connect(context.Background())
	if err == nil {
		client.Close()
	}
	return err
}

// An abandoned connection hears neither the driver's COM_QUIT nor its Close.
type abandoned struct{ net.Conn }

func (abandoned) Close() error { return nil }

func (a abandoned) Write(p []byte) (int, error) {
	if string(p) == "\x01\x00\x00\x00\x01" {
		return len(p), nil
	}
	return a.Conn.Write(p)
}
