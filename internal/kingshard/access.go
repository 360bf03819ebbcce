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
