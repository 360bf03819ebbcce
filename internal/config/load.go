package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Error is a mistake in a configuration. It never holds a secret.
type Error struct {
	File  string
	Line  int // 0 when no one line is at fault
	Cause string
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %s", e.File, e.Cause)
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Cause)
}

// errorAt leaves the file's name for Parse to fill in.
func errorAt(line int, format string, args ...any) error {
	return &Error{Line: line, Cause: fmt.Sprintf(format, args...)}
}

// Load reads the file at path and the certificates that it names, taking ${NAME} from the environment.
func Load(path string) (*Config, error) {
	data, err := readBounded(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*os.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, &Error{File: path, Cause: err.Error()}
	}
	return parse(path, data, os.LookupEnv, func(cfg *Config, root *node) error {
		dir, err := filepath.Abs(filepath.Dir(path))
		if err != nil {
			return err
		}
		anchor := func(file *string) {
			if *file != "" && !filepath.IsAbs(*file) {
				*file = filepath.Join(dir, *file)
			}
		}
		if cfg.MySQL != nil {
			anchor(&cfg.MySQL.QueryLog.File)
		}
		if cfg.Admin != nil {
			anchor(&cfg.Admin.Profiles.Dir)
		}
		if cfg.KV != nil {
			anchor(&cfg.KV.Dir)
		}
		return loadCertificates(cfg, filepath.Dir(path), root)
	})
}

// readBounded reads one byte past the limit, so that Parse can refuse the file.
func readBounded(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// Parse reads a configuration, and no other file. Errors call it name. A nil
// lookupEnv is an empty environment.
func Parse(name string, data []byte, lookupEnv func(string) (string, bool)) (*Config, error) {
	if lookupEnv == nil {
		lookupEnv = func(string) (string, bool) { return "", false }
	}
	return parse(name, data, lookupEnv, func(*Config, *node) error { return nil })
}

func parse(name string, data []byte, lookupEnv func(string) (string, bool), finish func(*Config, *node) error) (*Config, error) {
	var cfg Config
	root, err := parseTree(data)
	if err == nil {
		err = fileSchema.read(&cfg, input{node: root, lookupEnv: lookupEnv})
	}
	if err == nil {
		err = finish(&cfg, root)
	}
	if err != nil {
		if located, ok := errors.AsType[*Error](err); ok {
			located.File = name
		}
		return nil, err
	}
	return &cfg, nil
}
