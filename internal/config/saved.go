package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
)

// Saved describes the file of changes made at run time, which Load applies after the main file.
//
// That file lists how the running configuration differed from the main file, item by item, so an edit to another
// item of the same list still takes effect. Each change also records the state that the main file gave its item.
// If the main file now gives another, that later edit wins, and the change is ignored with a warning.
type Saved struct {
	Path     string
	Applied  []string // the keys that the file changed when it was loaded
	Warnings []string // each names a line of the file

	main       *Config           // the main file alone, which never changes
	references map[string]string // see source
}

const savedHeader = `# CARPOOL SAVE writes this file, and Carpool applies it after the main configuration file.
# A change is ignored, with a warning, once the main file no longer has what "was" says.
# To drop a change, delete its line, or this whole file, and reload.
`

// withSavedChanges returns a copy of the main file's configuration, with the saved changes applied.
func (c *Config) withSavedChanges(from *source) (*Config, error) {
	beside := strings.TrimSuffix(from.file, filepath.Ext(from.file)) + ".auto.yaml"
	saved := &Saved{Path: cmp.Or(c.SaveFile, beside), main: c, references: from.references}
	if c.SaveFile == filepath.Join(from.dir, filepath.Base(from.file)) {
		return nil, errorAt(from.file, 0, "save_file names this file itself; the saved changes need a file of their own")
	}
	data, err := ReadFile(saved.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, errorAt(saved.Path, 0, "cannot read the saved changes: %v", Cause(err))
	}
	cfg, warnings, err := saved.apply(data)
	if located, ok := errors.AsType[*Error](err); ok {
		located.Cause += "; this file holds the changes of CARPOOL SAVE, so mend it or delete it to drop them"
		return nil, located
	}
	saved.Applied = Changes(c, cfg)
	saved.Warnings = warnings
	cfg.Saved = saved
	return cfg, nil
}

// apply reads the text of a file of changes. Its errors are of type *Error.
func (s *Saved) apply(data []byte) (cfg *Config, warnings []string, err error) {
	root, err := (&document{file: s.Path, maxValues: maxFileSize}).parse(data)
	if err != nil {
		return nil, nil, err
	}
	cfg = s.main.Clone()
	variables := cfg.variables()
	for _, in := range (input{Value: root, source: &source{file: s.Path}}).list() {
		var ch change
		if err := readSection(reflect.ValueOf(&ch).Elem(), in); err != nil {
			return nil, nil, err
		}
		err := ch.apply(variables)
		if _, ok := errors.AsType[conflict](err); ok {
			warnings = append(warnings, in.errorf("this saved change to %s is ignored, because %v; the next CARPOOL SAVE drops it", ch.Key, err).Error())
		} else if err != nil {
			return nil, nil, in.errorf("%s: %v", ch.Key, err)
		}
	}
	m := cfg.MySQL
	if m == nil {
		return cfg, warnings, nil
	}
	if max(len(m.Allow), len(m.Block)) > MaxRules || slices.ContainsFunc(m.Nodes, func(n Node) bool { return len(n.Replicas) > MaxReplicas }) {
		return nil, nil, errorAt(s.Path, 0, "with the main file, this gives more than %d items in allow or block, or more than %d replicas in a node", MaxRules, MaxReplicas)
	}
	if len(m.Allow) == 0 && len(s.main.MySQL.Allow) > 0 {
		warnings = append(warnings, s.Path+": the saved changes remove every item of mysql.allow, so any client may connect")
	}
	return cfg, warnings, nil
}

// apply takes variables whose states are those of the main file.
func (ch change) apply(variables []variable) error {
	i := slices.IndexFunc(variables, func(v variable) bool { return v.key == ch.Key })
	if i < 0 {
		return conflict{errors.New("the main file has no such section or node")}
	}
	v := variables[i]
	item, err := expand(ch.Item, os.LookupEnv)
	if errors.Is(err, errNotSet) {
		return conflict{err}
	}
	if err == nil && v.parse != nil {
		item, err = v.parse(strings.TrimSpace(item))
	}
	switch {
	case err != nil:
		return fmt.Errorf("the item %w", err)
	case v.state(item) == ch.Now:
		return conflict{errors.New("the main file now says the same")}
	case v.state(item) != ch.Was:
		return conflict{fmt.Errorf("the main file has since changed from %q to %q", ch.Was, v.state(item))}
	}
	return v.set(item, ch.Now)
}

// Save replaces the file with the changes that lead from the main file, as it was loaded, to running.
// The file is replaced in one step, and only by a text that gives running when it is read back.
func (s *Saved) Save(running *Config) error {
	data := []byte(savedHeader)
	for _, ch := range diff(s.main, running) {
		item := ""
		if typed, ok := s.references[ch.Item]; ok {
			item = ", item: " + strconv.Quote(typed)
		} else if ch.Item != "" {
			item = ", item: " + YAMLString(ch.Item)
		}
		data = fmt.Appendf(data, "- {key: %s%s, was: %s, now: %s}\n", YAMLString(ch.Key), item, YAMLString(ch.Was), YAMLString(ch.Now))
	}
	readBack, _, err := s.apply(data)
	if err != nil {
		return fmt.Errorf("nothing was saved, because the changes would not load: %w", err)
	}
	if lost := Changes(readBack, running); lost != nil {
		return fmt.Errorf("nothing was saved, because %s would not read back the same", strings.Join(lost, ", "))
	}
	if err := writeDurably(s.Path, data); err != nil {
		return fmt.Errorf("cannot write %s: %v; set save_file in the main file to a path in a writable directory", s.Path, Cause(err))
	}
	return nil
}

// writeDurably makes a new file private, because a blocked statement may hold any value. An existing file keeps its mode.
func writeDurably(path string, data []byte) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(dir.Name())); err != nil {
		return err
	}
	return dir.Sync() // which makes the rename survive a power failure
}
