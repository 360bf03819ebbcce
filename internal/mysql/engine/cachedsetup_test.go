package engine_test

import (
	"testing"
	"time"

	"github.com/carpooldb/carpool/internal/mysql/backend"
	"github.com/carpooldb/carpool/internal/mysql/protocol/wire"
)

const setTimeZone = "SET time_zone = '+01:00'"

// newSetUpClient returns a new session, after an earlier one has set its time zone.
func newSetUpClient(t *testing.T) *client {
	c := newClient(t)
	c.on("SET time_zone", answer{effect: func() { c.set("time_zone", "'+01:00'") }}.warning("1287"))
	c.run(setTimeZone).succeeds().sends("n1: " + setTimeZone)
	c.logIn("alice")
	return c
}

func TestACachedSetupHasItsEffectWithoutAServer(t *testing.T) {
	c := newSetUpClient(t)
	got := c.run(setTimeZone).succeeds().sendsNothing()
	expect(t, "time zone", c.Session.Settings.Text("time_zone"), "+01:00")
	expect(t, "warnings", got.Warnings.Total, 1)
}

func TestACachedSetupHasItsRows(t *testing.T) {
	c := newClient(t)
	c.on("SELECT", rows("STRICT"))
	c.run("SELECT @@sql_mode").returns("STRICT").sends("n1: SELECT @@sql_mode")
	c.run("SELECT @@sql_mode").returns("STRICT").sendsNothing()
}

func TestWhatMakesASetupRunAgain(t *testing.T) {
	for name, change := range map[string]func(*client){
		"another account": func(c *client) { c.logIn("bob") },
		"other settings":  func(c *client) { c.set("sql_mode", "''") },
		"a new primary":   func(c *client) { c.epoch.Server = &backend.Server{} },
		"new defaults":    func(c *client) { c.epoch.Defaults++ },
		"DDL":             func(c *client) { c.epoch.Schema++ },
		"a pin":           (*client).pin,
	} {
		c := newSetUpClient(t)
		change(c)
		expect(t, "statements after "+name, c.run(setTimeZone).count("SET"), 1)
	}
	newSetUpClient(t).run("SET time_zone = '+02:00'").sends("n1: SET time_zone = '+02:00'")
}

func TestWhatIsNotRemembered(t *testing.T) {
	for name, arrange := range map[string]func(*client){
		"a failure":             func(c *client) { c.on("SET", failure(1298)) },
		"a statement that pins": func(c *client) { c.on("SET", answer{effect: c.pin}) },
		"an unknown primary":    func(c *client) { c.epoch.Server = nil },
	} {
		c := newClient(t)
		arrange(c)
		c.run(setTimeZone)
		c.logIn("alice")
		expect(t, "statements after "+name, c.run(setTimeZone).count("SET"), 1)
	}
}

func TestACachedUseExpiresAfterASecond(t *testing.T) {
	for age, statements := range map[time.Duration]int{-time.Hour: 0, time.Second: 1} {
		c := newClient(t)
		var usedAt time.Duration
		c.on("USE", answer{effect: func() {
			usedAt = c.loop.Now() - age
			c.Session.DatabaseSince = usedAt
			c.Session.Settings = c.Session.Settings.WithDatabase("blog")
		}})
		c.given("USE blog")
		c.logIn("alice")
		expect(t, "statements", c.run("USE blog").count("USE"), statements)
		expect(t, "database", c.Session.Settings.Database, "blog")
		expect(t, "time of USE", c.Session.DatabaseSince, usedAt)
	}
}

func TestAPreparedStatementNeverGetsACachedAnswerInText(t *testing.T) {
	newSetUpClient(t).runRequest(wire.Request{SQL: []byte(setTimeZone), Binary: true}).sends("n1: " + setTimeZone)
}
