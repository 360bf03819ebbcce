package command

import (
	"errors"
	"slices"
	"time"

	"github.com/carpooldb/carpool/internal/kv/rdb"
	"github.com/carpooldb/carpool/internal/kv/script"
)

func fcall(readOnly bool) func(*Call) error {
	return func(c *Call) error {
		p := c.srv.scripts.Function(c.args[1])
		if p == nil {
			return errorf("Function not found")
		}
		keys, err := c.scriptKeyCount(errorf("Bad number of keys provided"))
		if err != nil {
			return err
		}
		return c.runProgram(p, keys, readOnly)
	}
}

// loadLibraries sets no time limit in a replay, lest a slow machine lose what was accepted before.
func (c *Call) loadLibraries(sources []string, policy script.Policy) (name string, err error) {
	limit := script.LoadTime
	if c.tx.Now == 0 {
		limit = 0
	}
	if name, err = c.srv.scripts.LoadLibraries(sources, policy, limit); err == nil {
		c.markDirty()
	}
	return name, err
}

func functionLoad(c *Call) error {
	policy, last := script.Append, len(c.args)-1
	for i := 2; i < last; i++ {
		if policy = script.Replace; !c.is(i, "replace") {
			return errorf("Unknown option given: %s", c.args[i])
		}
	}
	name, err := c.loadLibraries([]string{string(c.args[last])}, policy)
	if err == nil {
		c.Text(name)
	}
	return err
}

func functionRestore(c *Call) error {
	policy := script.Append
	switch {
	case len(c.args) > 4:
		return errSubcommand(c)
	case c.is(3, "replace"):
		policy = script.Replace
	case c.is(3, "flush"):
		policy = script.Flush
	case len(c.args) == 4 && !c.is(3, "append"):
		return errorf("Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.")
	}
	sources, err := rdb.RestoreLibraries(c.args[2])
	switch {
	case errors.Is(err, rdb.ErrChecksum):
		return errorf("DUMP payload version or checksum are wrong")
	case errors.Is(err, rdb.ErrTooLarge):
		return err
	case err != nil:
		return errorf("given type is not a function")
	}
	if _, err = c.loadLibraries(sources, policy); err == nil {
		c.OK()
	}
	return err
}

func functionDump(c *Call) error {
	c.Bulk(rdb.DumpLibraries(c.srv.scripts.Libraries()))
	return nil
}

func functionDelete(c *Call) error {
	if err := c.srv.scripts.DeleteLibrary(string(c.args[2])); err != nil {
		return err
	}
	c.markDirty()
	c.OK()
	return nil
}

func functionFlush(c *Call) error {
	if len(c.args) > 3 {
		return errSubcommand(c)
	} else if !c.hasScriptFlushMode() {
		return errorf("FUNCTION FLUSH only supports SYNC|ASYNC option")
	}
	c.srv.scripts.FlushLibraries()
	c.markDirty()
	c.OK()
	return nil
}

func functionList(c *Call) error {
	libraries, withCode, filtered := c.srv.scripts.List(), false, false
	for i := 2; i < len(c.args); i++ {
		switch {
		case !withCode && c.is(i, "withcode"):
			withCode = true
		case filtered || !c.is(i, "libraryname"):
			return errorf("Unknown argument %s", c.args[i])
		case i+1 == len(c.args):
			return errorf("library name argument was not given")
		default:
			i, filtered = i+1, true
			libraries = slices.DeleteFunc(libraries, func(l *script.Library) bool { return !matches(c.args[i], []byte(l.Name)) })
		}
	}
	c.Array(len(libraries))
	for _, library := range libraries {
		c.describeLibrary(library, withCode)
	}
	return nil
}

func (c *Call) describeLibrary(library *script.Library, withCode bool) {
	if withCode {
		c.Map(4)
	} else {
		c.Map(3)
	}
	for _, text := range []string{"library_name", library.Name, "engine", "LUA", "functions"} {
		c.Text(text)
	}
	c.Array(len(library.Functions))
	for _, p := range library.Functions {
		c.Map(3)
		c.Text("name")
		c.Text(p.Name)
		if c.Text("description"); p.Description == nil {
			c.Null()
		} else {
			c.Text(*p.Description)
		}
		c.Text("flags")
		flags := p.Flags.Names()
		c.Set(len(flags))
		for _, flag := range flags {
			c.Status(flag)
		}
	}
	if withCode {
		c.Text("library_code")
		c.Text(library.Source)
	}
}

func functionStats(c *Call) error {
	c.Map(2)
	c.Text("running_script")
	if run, running := c.srv.scripts.RunningFunction(); running {
		c.Map(3)
		c.Text("name")
		c.Text(run.Program.Name)
		c.Text("command")
		c.Array(len(run.Command))
		for _, arg := range run.Command {
			c.Bulk(arg)
		}
		c.Text("duration_ms")
		c.Int64(time.Since(run.Began).Milliseconds())
	} else {
		c.Null()
	}
	_, functions, libraries := c.srv.scripts.Counts()
	c.Text("engines")
	c.Map(1)
	c.Text("LUA")
	c.Map(2)
	c.Text("libraries_count")
	c.Int(libraries)
	c.Text("functions_count")
	c.Int(functions)
	return nil
}
