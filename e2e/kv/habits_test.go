package kv

import (
	"fmt"
	"regexp"
	"slices"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

// Each of these has broken the named client on another Redis-compatible server.
func TestWhatClientsRelyOn(t *testing.T) {
	t.Parallel()
	addr := startStore(t, "password: "+password)
	login := func(t *testing.T) *wire {
		w := dialWire(t, addr)
		w.expect(t, "AUTH "+password, "+OK")
		return w
	}
	eval := func(t *testing.T, w *wire, script, want string) {
		t.Helper()
		harness.Must(t, w.send(request{"EVAL", script, "0"}))
		w.expectNext(t, want)
	}

	t.Run("BullMQ: undeclared keys and Lua's libraries", func(t *testing.T) {
		w := login(t)
		eval(t, w, "for i = 1, 100 do redis.call('SET', 'undeclared' .. i, i) end return redis.call('GET', 'undeclared7')", `"7"`)
		eval(t, w, `return cjson.encode(cjson.decode('[1,{"a":2}]'))`, `"[1,{\"a\":2}]"`)
		eval(t, w, "return cmsgpack.unpack(cmsgpack.pack({1, 'a'}))", `*[:1 "a"]`)
		eval(t, w, "return {struct.unpack('>H', struct.pack('>H', 258))}", "*[:258 :3]")
		eval(t, w, "return {bit.band(12, 10), bit.tohex(255)}", `*[:8 "000000ff"]`)
	})
	t.Run("Horizon: Lua 5.1", func(t *testing.T) {
		eval(t, login(t), "return unpack({1,2,3})", ":1")
	})
	t.Run("ioredis: a reply is sent before the next command blocks", func(t *testing.T) {
		w, other := login(t), login(t)
		other.expect(t, "RPUSH jobs a", ":1")
		pop := request{"BLPOP", "jobs", "0"}
		harness.Must(t, w.send(pop, pop, pop))
		w.expectNext(t, `*["jobs" "a"]`)
		for _, job := range []string{"b", "c"} {
			other.expect(t, "RPUSH jobs "+job, ":1")
			w.expectNext(t, fmt.Sprintf(`*["jobs" %q]`, job))
		}
	})
	t.Run("Sidekiq: maps and the version", func(t *testing.T) {
		w := login(t)
		w.expect(t, "HELLO 3", "%")
		w.expect(t, "HSET hash a 1", ":1")
		w.expect(t, "HGETALL hash", `%["a" "1"]`)
		if info := mustExchange(t, w, step{{"INFO"}})[0].text; !regexp.MustCompile(`\nredis_version:(7\.[2-9]|[89]\.)`).MatchString(info) {
			t.Errorf("no redis_version of 7.2 or more in:\n%s", info)
		}
	})
	t.Run("Lettuce: HELLO's fields", func(t *testing.T) {
		var fields []string
		for field := range slices.Chunk(mustExchange(t, login(t), step{{"HELLO", "3"}})[0].items, 2) {
			fields = append(fields, field[0].text)
		}
		if want := []string{"server", "version", "proto", "id", "mode", "role", "modules"}; !slices.Equal(fields, want) {
			t.Errorf("fields = %q, want %q", fields, want)
		}
	})
	t.Run("go-redis: HELLO logs in", func(t *testing.T) {
		w := dialWire(t, addr)
		w.expect(t, "HELLO 3 AUTH default "+password, "%")
		w.expect(t, "GET none", "_")
		dialWire(t, addr).expect(t, "HELLO 3 AUTH default wrong", "-WRONGPASS ")
	})
	t.Run("Celery: patterns", func(t *testing.T) {
		w := login(t)
		w.expect(t, "PSUBSCRIBE /0.celery*", `*["psubscribe" "/0.celery*" :1]`)
		login(t).expect(t, "PUBLISH /0.celery.pidbox ping", ":1")
		w.expectNext(t, `*["pmessage" "/0.celery*" "/0.celery.pidbox" "ping"]`)
	})
	t.Run("Spring Data: expiry events", func(t *testing.T) {
		w := login(t)
		w.expect(t, "CONFIG SET notify-keyspace-events Ex", "+OK")
		w.expect(t, "SUBSCRIBE __keyevent@0__:expired", `*["subscribe"`)
		login(t).expect(t, "SET session a PX 1", "+OK")
		w.expectNext(t, `*["message" "__keyevent@0__:expired" "session"]`)
	})
	// LOADING is never sent, as the door listens only once it has loaded.
	t.Run("redis-py: error codes", func(t *testing.T) {
		dialWire(t, addr).expect(t, "GET a", "-NOAUTH ")
		w := login(t)
		w.expect(t, "SET text a", "+OK")
		w.expect(t, "LPUSH text a", "-WRONGTYPE ")
		w.expect(t, fmt.Sprintf("EVALSHA %040d 0", 0), "-NOSCRIPT ")
		w.expect(t, "CONFIG SET maxmemory 1", "+OK")
		w.expect(t, "SET more a", "-OOM ")
		w.expect(t, "CONFIG SET maxmemory 0", "+OK")
	})
}
