package command

import (
	"errors"
	"fmt"
	"time"

	"github.com/carpooldb/carpool/internal/kv/persist"
	"github.com/carpooldb/carpool/internal/kv/resp"
)

const errNoDirectory = resp.Error("ERR this server keeps nothing on disk (carpool: kv.dir is not set)")

var storageCommands = []command{
	{name: "save", arity: 1, flags: aside | noScript | noMulti | admin, run: save},
	{name: "bgsave", arity: -1, flags: aside | noScript | admin, run: bgsave},
	{name: "bgrewriteaof", arity: 1, flags: noScript | admin, run: bgrewriteaof},
	{name: "lastsave", arity: 1, flags: fast, run: lastsave},
	{name: "shutdown", arity: -1, flags: noScript | noMulti | whileBusy | admin, run: shutdown},
}

func (c *Call) beginSave() (frozen <-chan struct{}, result <-chan error, err error) {
	if c.srv.Storage == nil {
		return nil, nil, errNoDirectory
	}
	frozen, result, err = c.srv.Storage.Save()
	return frozen, result, snapshotError("Background save", err)
}

func snapshotError(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, persist.ErrUnderWay):
		return errorf("%s already in progress", what)
	}
	return errorf("%s failed: %v", what, err)
}

func save(c *Call) error {
	_, result, err := c.beginSave()
	if err != nil {
		return err
	}
	c.OK()
	return snapshotError("Saving", <-result)
}

// bgsave replies once the dump's contents are settled, so that no later command of the client is in it.
func bgsave(c *Call) error {
	if len(c.args) > 2 || len(c.args) == 2 && !c.is(1, "schedule") {
		return errSyntax
	}
	frozen, _, err := c.beginSave()
	switch {
	case err != nil:
		return err
	case c.hasGate || c.locked: // the snapshot waits for this transaction
		c.Status("Background saving scheduled")
	default:
		<-frozen
		c.Status("Background saving started")
	}
	return nil
}

func bgrewriteaof(c *Call) error {
	if c.srv.Storage == nil {
		return errNoDirectory
	}
	c.Status("Background append only file rewriting started")
	return snapshotError("Background append only file rewriting", c.srv.Storage.Compact())
}

func lastsave(c *Call) error {
	c.Int64(c.storageStatus().LastSave.Unix())
	return nil
}

func shutdown(*Call) error {
	return errorf("SHUTDOWN is refused, since this process may serve other doors too. Send it SIGTERM instead.")
}

func (c *Call) storageStatus() persist.Status {
	if c.srv.Storage == nil {
		return persist.Status{LastSave: c.srv.started, UnsavedChanges: c.srv.changes()}
	}
	return c.srv.Storage.Status()
}

// persistenceInfo is INFO's section. Compaction goes by the name of Redis's rewrite.
func (c *Call) persistenceInfo() (lines []string) {
	add := func(name string, value any) { lines = append(lines, fmt.Sprintf("%s:%v", name, value)) }
	flag, verdict := map[bool]int{true: 1}, map[bool]string{false: "ok", true: "err"}
	seconds := func(known time.Time, d time.Duration) int {
		if known.IsZero() {
			return -1
		}
		return int(d.Seconds())
	}
	s := c.storageStatus()
	add("loading", 0)
	add("async_loading", 0)
	add("rdb_changes_since_last_save", s.UnsavedChanges)
	add("rdb_bgsave_in_progress", flag[!s.Save.Began.IsZero()])
	add("rdb_last_save_time", s.LastSave.Unix())
	add("rdb_last_bgsave_status", verdict[s.Save.Failed])
	add("rdb_last_bgsave_time_sec", seconds(s.Save.Ended, s.Save.Took))
	add("rdb_current_bgsave_time_sec", seconds(s.Save.Began, time.Since(s.Save.Began)))
	add("rdb_saves", s.Save.Successes)
	add("aof_enabled", flag[c.logging()])
	add("aof_rewrite_in_progress", flag[!s.Compaction.Began.IsZero()])
	add("aof_rewrite_scheduled", 0)
	add("aof_last_rewrite_time_sec", seconds(s.Compaction.Ended, s.Compaction.Took))
	add("aof_current_rewrite_time_sec", seconds(s.Compaction.Began, time.Since(s.Compaction.Began)))
	add("aof_last_bgrewrite_status", verdict[s.Compaction.Failed])
	add("aof_rewrites", s.Compaction.Successes)
	if add("aof_last_write_status", verdict[c.storageErr() != nil]); c.logging() {
		add("aof_current_size", s.BaseBytes+s.LogBytes)
		add("aof_base_size", s.BaseBytes)
	}
	return lines
}
