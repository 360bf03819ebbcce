package kingshard

import (
	"errors"
	"io/fs"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

func (im *importer) writeLogLevel(top section) {
	switch level := strings.ToLower(top.text("log_level")); level {
	case "":
	case "debug", "info", "warn", "error":
		im.out.add(top.line("log_level"), "log:")
		im.out.text(top.line("log_level"), "  level", level)
	default:
		im.note("log_level %s is not debug, info, warn or error, so info applies.", config.Quote(level))
	}
}

func (im *importer) writeAdmin(top section) {
	user, password := top.text("web_user"), top.secret("web_password")
	var listen []string
	for _, key := range []string{"web_addr", "prometheus_addr"} {
		address := top.listener(key)
		if address == "" {
			continue
		}
		if password == "" && !config.IsLocal(address) {
			_, port, _ := net.SplitHostPort(address)
			address = net.JoinHostPort("127.0.0.1", port)
			im.note("%s is moved to %s, as there is no web_password. Set admin.password to serve other machines.", key, address)
		}
		config.SetListed(&listen, address, true)
	}
	if listen == nil {
		if user != "" || password != "" {
			im.note("web_user and web_password are not carried over, as there is no web_addr.")
		}
		return
	}
	im.out.add(top.line("web_addr"), "admin:")
	im.out.list(top.line("web_addr"), "  listen", listen)
	if user != "" {
		im.out.text(top.line("web_user"), "  user", user)
	}
	if top.text("prometheus_addr") != "" {
		im.note("kingshard's metrics are not served, so dashboards and alerts must change.")
	}
	if password != "" {
		im.out.text(top.line("web_password"), "  password", password)
		im.note("Everything on admin.listen but /healthz needs the admin login.")
	}
}

func (im *importer) writeQueryLog(top section) {
	mode := config.LogSlow
	switch text := top.text("log_sql"); strings.ToLower(text) {
	case "", "on", "true", "yes", "y", "1":
	case "off", "false", "no", "n", "0":
		mode = config.LogOff
	default:
		im.fail(top.line("log_sql"), "log_sql: %s is neither on nor off", config.Quote(text))
	}
	im.out.add(top.line("log_sql"), "  query_log:")
	im.out.text(top.line("log_sql"), "    mode", mode)
	// The threshold is kept even while the log is off, since an admin statement may turn the log on.
	slow := top.number("slow_log_time")
	if slow > 0 || mode == config.LogSlow {
		im.out.add(top.line("slow_log_time"), "    slow_time: %dms", slow)
	}
	if slow == 0 && mode == config.LogSlow {
		im.note("Every statement is logged, as in kingshard without slow_log_time. Raise mysql.query_log.slow_time to log fewer.")
	}
	dir := top.text("log_path")
	if dir == "" {
		return
	}
	im.out.text(top.line("log_path"), "    file", filepath.Join(dir, "sql.log"))
	im.note("sql.log now holds JSON lines. There is no sys.log: the process logs to standard error.")
	if !filepath.IsAbs(dir) {
		im.note("log_path is relative, and now starts at the directory of carpool.yaml.")
	}
}

func (im *importer) noteCharset(top section) {
	switch charset := top.text("proxy_charset"); strings.ToLower(charset) {
	case "":
	case "utf8", "utf8mb3", "utf8mb4":
		im.note("proxy_charset is not carried over: each client chooses its own character set.")
	default:
		im.note("proxy_charset is not carried over: each client chooses its own character set. "+
			"Text keys that are not ASCII were hashed in %s and are now hashed in UTF-8, so run `carpool audit`.", config.Quote(charset))
	}
}

// writeAllow fails on a bad item instead of leaving it out, since a list that loses its last item allows everyone.
func (im *importer) writeAllow(top section) {
	var allow []string
	for _, item := range top.list("allow_ips") {
		clients, err := config.ParseClientRange(item)
		if err != nil {
			im.fail(top.line("allow_ips"), "allow_ips: %s %v", config.Quote(item), err)
		}
		config.SetListed(&allow, clients, true)
		if len(allow) > config.MaxRules {
			im.fail(top.line("allow_ips"), "allow_ips: the list can have %d items", config.MaxRules)
			return
		}
	}
	if allow != nil {
		im.out.list(top.line("allow_ips"), "  allow", allow)
	}
}

func (im *importer) writeBlock(top section) {
	given := top.text("blacklist_sql_file")
	origin := top.line("blacklist_sql_file")
	if given == "" {
		return
	}
	path, lines, err := im.readBlacklist(given)
	if err != nil {
		im.fail(origin, "blacklist_sql_file: cannot read %s: %s. Put it beside this file, or remove the key to block nothing", config.Quote(path), config.Cause(err))
		return
	}
	seen := map[string]bool{}
	refused := map[string][]string{} // line numbers, by cause
	for i, line := range lines {
		sql := strings.TrimSpace(line)
		if sql == "" || seen[sql] {
			continue
		}
		if _, err := config.ParseBlockedStatement(sql); err != nil {
			refused[err.Error()] = append(refused[err.Error()], strconv.Itoa(i+1))
			continue
		}
		if strings.ContainsRune(config.BlockedShape(sql), '\u00a0') {
			im.note("The blacklist's line %d has a no-break space, so it does not block the statement written with plain spaces.", i+1)
		}
		seen[sql] = true
		if len(seen) == 1 {
			im.out.add(origin, "  block:")
		}
		im.out.add(origin, "    - %s", config.YAMLString(sql))
	}
	im.note("The statements of %s are copied into mysql.block. That file is not read again.", config.Quote(path))
	for _, why := range slices.Sorted(maps.Keys(refused)) {
		im.note("The blacklist's line %s is left out, as it %s.", joinFirst(refused[why]), why)
	}
}

// readBlacklist also looks beside kingshard's file, since the two are often copied from another machine.
func (im *importer) readBlacklist(given string) (path string, lines []string, err error) {
	dir := filepath.Dir(im.path)
	for _, path := range []string{given, filepath.Join(dir, given), filepath.Join(dir, filepath.Base(given))} {
		data, err := im.readFile(path)
		if err == nil {
			lines, err = config.Lines(data)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return path, lines, err
		}
	}
	return given, nil, fs.ErrNotExist
}
