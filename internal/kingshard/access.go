package kingshard

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
)

// A bad item is an error, since a list that loses its last item allows everyone.
func (im *importer) writeAllow(top section) {
	var allow []string
	for _, item := range top.list("allow_ips") {
		clients, err := config.ParseClientRange(item)
		if err != nil {
			im.fail(top.line("allow_ips"), "allow_ips: %s %v", config.Quote(item), err)
		}
		if !slices.Contains(allow, clients) {
			allow = append(allow, clients)
		}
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
	given, origin := top.text("blacklist_sql_file"), top.line("blacklist_sql_file")
	if given == "" {
		return
	}
	path, text, err := im.readBlacklist(given)
	if err != nil {
		im.fail(origin, "blacklist_sql_file: cannot read %s: %s. Put it beside this file, or remove the key to block nothing", config.Quote(path), cause(err))
		return
	}
	seen := map[string]bool{}
	refused := map[string][]string{} // line numbers, by cause
	for i, line := range strings.Split(text, "\n") {
		sql := strings.TrimSpace(line)
		if sql == "" || seen[sql] {
			continue
		}
		if _, err := config.ParseBlockedStatement(sql); err != nil {
			refused[err.Error()] = append(refused[err.Error()], strconv.Itoa(i+1))
			continue
		}
		if seen[sql] = true; len(seen) == 1 {
			im.out.add(origin, "  block:")
		}
		im.out.add(origin, "    - %s", config.YAMLString(sql))
	}
	im.note("The statements of %s are copied into mysql.block. That file is not read again.", config.Quote(path))
	for _, why := range slices.Sorted(maps.Keys(refused)) {
		im.note("The blacklist's line %s is left out, as it %s.", some(refused[why]), why)
	}
}

// readBlacklist also looks beside kingshard's file, since the two are often copied from another machine.
func (im *importer) readBlacklist(given string) (path, text string, err error) {
	dir := filepath.Dir(im.path)
	for _, path := range []string{given, filepath.Join(dir, given), filepath.Join(dir, filepath.Base(given))} {
		data, err := im.readFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		text, undecoded := config.DecodeText(data)
		if undecoded != nil { // one line in another encoding must not lose the rest
			text = strings.TrimPrefix(string(data), "\ufeff")
		}
		return path, text, err
	}
	return given, "", fs.ErrNotExist
}
