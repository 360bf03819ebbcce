// Package kingshard converts kingshard's configuration into a carpool.yaml that
// serves the same tables in place, and says what it could not carry over.
package kingshard

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// Options are what kingshard's file does not say.
type Options struct {
	User     string // converts only this user and its schema
	TimeZone string // of the dated tables; the default is the proxy's own
}

// A Result is a converted file.
type Result struct {
	YAML  string   // passes config.Parse, and begins with the notes as comments
	Notes []string // what differs from kingshard, each on one line
}

// Import converts the file at path. Its errors are of type *config.Error.
func Import(path string, options Options) (*Result, error) {
	if strings.EqualFold(options.TimeZone, config.LocalZone) {
		options.TimeZone = config.LocalZone
	}
	if options.TimeZone != "" && (config.Table{TimeZone: options.TimeZone}).Location() == nil {
		return nil, &config.Error{File: "--time-zone", Cause: config.Quote(options.TimeZone) + " is not a zone such as UTC, Asia/Shanghai, +08:00 or local"}
	}
	return (&importer{Options: options, path: path, readFile: config.ReadFile}).run()
}

// An importer goes on with zero values after its first error, so that only run checks for one.
type importer struct {
	Options
	path     string
	readFile func(path string) ([]byte, error)

	out         output
	secrets     []string // as written to out
	notes       []string
	unknownKeys []string
	err         error
}

var topKeys = []string{
	"addr", "web_addr", "web_user", "web_password", "prometheus_addr", "user_list", "user", "password",
	"log_path", "log_level", "log_sql", "slow_log_time", "blacklist_sql_file", "allow_ips", "proxy_charset",
	"nodes", "schema_list", "schema",
}

func (im *importer) run() (*Result, error) {
	data, err := im.readFile(im.path)
	if err != nil {
		return nil, &config.Error{File: im.path, Cause: cause(err)}
	}
	root, err := config.ParseDocument(data)
	if located, ok := errors.AsType[*config.Error](err); ok {
		located.File = im.path
	}
	if err != nil {
		return nil, err
	}
	if im.convert(im.section(root, topKeys...)); im.err != nil {
		return nil, im.err
	}
	notes := im.allNotes()
	text := im.out.render(notes)
	if im.verify(text); im.err != nil {
		return nil, im.err
	}
	return &Result{YAML: text, Notes: notes}, nil
}

func (im *importer) convert(top section) {
	nodes := im.readNodes(top)
	users := im.readUsers(top)
	schemas := im.readSchemas(top, users, nodes)
	if im.err != nil {
		return
	}
	layout := im.merge(users, schemas, nodes)

	im.writeLogLevel(top)
	im.writeAdmin(top)
	im.out.add(top.Line(), "mysql:")
	if address := top.listener("addr"); address != "" {
		im.out.text(top.line("addr"), "  listen", address)
	}
	im.writeAllow(top)
	im.writeBlock(top)
	im.writeQueryLog(top)
	im.writeUsers(layout.users)
	im.writeNodes(layout.nodes)
	im.out.text(top.Line(), "  default_node", layout.defaultNode)
	im.writeTables(layout.rules)
	im.noteCharset(top)
	if len(layout.rules) == 0 {
		im.note("Run `carpool check` before moving clients.")
	} else {
		im.note("Run `carpool check` before moving clients, and `carpool audit` to find rows that kingshard put on another shard.")
	}
}

// verify leaves Carpool's limits to the package that sets them, and blames the line that a refused value came from.
func (im *importer) verify(text string) {
	cfg, err := config.Parse("", []byte(text), nil)
	if refusal, ok := errors.AsType[*config.Error](err); ok {
		im.fail(im.out.origin(refusal.Line), "Carpool would refuse the result: %s", refusal.Cause)
		return
	} else if err != nil {
		im.fail(0, "Carpool would refuse the result: %v", err)
		return
	}
	var secrets []string
	if cfg.Admin != nil && cfg.Admin.Password != "" {
		secrets = append(secrets, cfg.Admin.Password)
	}
	for _, u := range cfg.MySQL.Users {
		secrets = append(secrets, u.Password)
	}
	for _, n := range cfg.MySQL.Nodes {
		secrets = append(secrets, n.Password)
	}
	if !slices.Equal(secrets, im.secrets) {
		im.fail(0, "a password cannot be written so that it reads back the same")
	}
}

func (im *importer) writeSecret(origin int, key, secret string) {
	im.out.text(origin, key, secret)
	im.secrets = append(im.secrets, secret)
}

func (im *importer) fail(line int, format string, args ...any) {
	im.err = cmp.Or[error](im.err, &config.Error{File: im.path, Line: line, Cause: printable(fmt.Sprintf(format, args...))})
}

func (im *importer) note(format string, args ...any) {
	im.notes = append(im.notes, fmt.Sprintf(format, args...))
}

func (im *importer) allNotes() []string {
	const most = 20
	unknown := im.unknownKeys
	if len(unknown) > most {
		unknown = append(unknown[:most], fmt.Sprintf("%d more unknown keys are ignored.", len(unknown)-most))
	}
	return mapped(slices.Concat(unknown, im.notes), printable)
}

// cause is an error of readFile without the path.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	if tooLarge, ok := errors.AsType[*config.Error](err); ok {
		return tooLarge.Cause
	}
	return err.Error()
}
