package kv

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

const password = "secret"

func TestRedisPy(t *testing.T) { runPython(t, "python/session.py") }
func TestCelery(t *testing.T)  { runPython(t, "python/jobs.py") }

func TestBullMQ(t *testing.T) {
	dir := harness.Installed(t, "kv-node", "bullmq/package.json", "bullmq/package-lock.json")
	t.Setenv("NODE_PATH", filepath.Join(dir, "node_modules"))
	runClient(t, "node", "bullmq/main.js")
}

func runPython(t *testing.T, script string) {
	t.Parallel()
	dir := harness.Installed(t, "kv-python", "python/requirements.txt")
	runClient(t, filepath.Join(dir, "venv", "bin", "python"), "-B", "-X", "utf8", script)
}

// runClient gives a program a store of its own, with a password and a log.
func runClient(t *testing.T, program string, args ...string) {
	addr := startStore(t, "password: "+password, "dir: "+t.TempDir())
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	cmd := harness.Command(ctx, program, args...)
	cmd.Env = append(cmd.Environ(), fmt.Sprintf("REDIS_URL=redis://:%s@%s/1", password, addr))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

func same[T any](t *testing.T, cmd interface{ Result() (T, error) }, want T) {
	t.Helper()
	if got, err := cmd.Result(); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%v; want %v", cmd, want)
	}
}

func TestGoRedis(t *testing.T) {
	t.Parallel()
	addr := startStore(t, "password: "+password)
	for _, protocol := range []int{2, 3} {
		t.Run(fmt.Sprint("RESP", protocol), func(t *testing.T) {
			r := redis.NewClient(&redis.Options{Addr: addr, Password: password, DB: protocol, Protocol: protocol, ReadTimeout: timeout})
			defer r.Close()
			goRedisData(t, r)
			goRedisCoordination(t, r)
		})
	}
}

func goRedisData(t *testing.T, r *redis.Client) {
	ctx := t.Context()
	same(t, r.Set(ctx, "text", "a\x00b", time.Hour), "OK")
	same(t, r.Get(ctx, "text"), "a\x00b")
	same(t, r.MGet(ctx, "text", "none"), []any{"a\x00b", nil})
	same(t, r.HSet(ctx, "hash", "a", 1, "b", 2), 2)
	same(t, r.HGetAll(ctx, "hash"), map[string]string{"a": "1", "b": "2"})
	scores := []redis.Z{{Score: -1, Member: "b"}, {Score: 1.5, Member: "a"}}
	same(t, r.ZAdd(ctx, "scores", scores...), 2)
	same(t, r.ZRangeWithScores(ctx, "scores", 0, -1), scores)
	same(t, r.XAdd(ctx, &redis.XAddArgs{Stream: "stream", ID: "1-1", Values: []string{"f", "v"}}), "1-1")
	same(t, r.XGroupCreate(ctx, "stream", "group", "0"), "OK")
	same(t, r.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "group", Consumer: "me", Streams: []string{"stream", ">"}}),
		[]redis.XStream{{Stream: "stream", Messages: []redis.XMessage{{ID: "1-1", Values: map[string]any{"f": "v"}}}}})
	same(t, redis.NewScript("return redis.call('HINCRBY', KEYS[1], 'a', ARGV[1])").Run(ctx, r, []string{"hash"}, 4), any(int64(5)))
	harness.Must(t, r.XInfoStreamFull(ctx, "stream", 0).Err())
	harness.Must(t, r.ClientInfo(ctx).Err())
	harness.Must(t, r.Command(ctx).Err())
}

func goRedisCoordination(t *testing.T, r *redis.Client) {
	ctx := t.Context()
	err := r.Watch(ctx, func(tx *redis.Tx) error {
		same(t, r.Incr(ctx, "n"), 1)
		_, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Incr(ctx, "n").Err() })
		return err
	}, "n")
	if !errors.Is(err, redis.TxFailedErr) {
		t.Errorf("a transaction whose watched key changed: %v", err)
	}

	popped := make(chan *redis.StringSliceCmd)
	go func() { popped <- r.BLPop(ctx, timeout, "jobs") }()
	same(t, r.RPush(ctx, "jobs", "job"), 1)
	same(t, <-popped, []string{"jobs", "job"})

	subscriber := r.Subscribe(ctx, "news")
	defer subscriber.Close()
	_, err = subscriber.ReceiveTimeout(ctx, timeout)
	harness.Must(t, err)
	harness.Must(t, r.Publish(ctx, "news", "hello").Err())
	if got, err := subscriber.ReceiveTimeout(ctx, timeout); !reflect.DeepEqual(got, &redis.Message{Channel: "news", Payload: "hello"}) {
		t.Errorf("the subscriber got %v, %v", got, err)
	}
}
