package testbed

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Flavor is a family of servers.
type Flavor string

const (
	MariaDB Flavor = "mariadb"
	MySQL   Flavor = "mysql"
)

const flavorsVariable = "CARPOOL_TEST_SERVERS"

// Installed lists the flavors on this machine, MariaDB first.
func Installed() []Flavor {
	return machineSearchPath().installed()
}

// Flavors lists the flavors that tests should run on: those named in
// CARPOOL_TEST_SERVERS, or else the first one installed. A missing server is an
// error, so that a suite cannot pass by testing nothing.
func Flavors() ([]Flavor, error) {
	return machineSearchPath().choose(os.Getenv(flavorsVariable))
}

// An installation is one server's programs.
type installation struct {
	flavor  Flavor
	server  string
	version string // what the server prints for --version
}

// searchPath is the directories that are searched for programs, best first. scripts/install searches the same ones.
type searchPath []string

func machineSearchPath() searchPath {
	dirs := filepath.SplitList(os.Getenv("PATH"))
	dirs = append(dirs, "/usr/sbin", "/usr/local/sbin", "/usr/libexec")
	patterns := []string{
		"/opt/homebrew/opt/mariadb*/bin", "/opt/homebrew/opt/mysql*/bin",
		"/usr/local/opt/mariadb*/bin", "/usr/local/opt/mysql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/mariadb*/bin", "/home/linuxbrew/.linuxbrew/opt/mysql*/bin",
	}
	if cache, err := cacheDir(); err == nil {
		patterns = append(patterns, filepath.Join(cache, "bin"), filepath.Join(cache, "*", "bin"))
	}
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(pattern) // a bad pattern matches nothing
		dirs = append(dirs, matches...)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "carpool"), err
}

func (p searchPath) installed() []Flavor {
	return slices.DeleteFunc([]Flavor{MariaDB, MySQL}, func(flavor Flavor) bool {
		_, err := p.find(flavor)
		return err != nil
	})
}

func (p searchPath) choose(list string) ([]Flavor, error) {
	if strings.TrimSpace(list) == "" {
		installed := p.installed()
		if len(installed) == 0 {
			return nil, errors.New("neither MariaDB nor MySQL is installed: run scripts/install server")
		}
		return installed[:1], nil
	}
	var flavors []Flavor
	for name := range strings.SplitSeq(list, ",") {
		flavor := Flavor(strings.TrimSpace(name))
		if _, err := p.find(flavor); err != nil {
			return nil, fmt.Errorf("%s: %w", flavorsVariable, err)
		}
		if !slices.Contains(flavors, flavor) {
			flavors = append(flavors, flavor)
		}
	}
	return flavors, nil
}

func (p searchPath) find(flavor Flavor) (installation, error) {
	d, known := dialects[flavor]
	if !known {
		return installation{}, fmt.Errorf("unknown server %q: want %s or %s", flavor, MariaDB, MySQL)
	}
	for _, path := range p.programs(d.program) {
		// MariaDB also installs itself as mysqld, so the name does not tell the flavor.
		if version, ok := versionIfFlavor(path, flavor); ok {
			return installation{flavor: flavor, server: path, version: version}, nil
		}
	}
	return installation{}, fmt.Errorf("%s is not installed: run scripts/install %[1]s", flavor)
}

// near puts the server's own directories first, so that its companions are of its version.
func (p searchPath) near(server string) searchPath {
	dir := filepath.Dir(server)
	return append(searchPath{dir, filepath.Join(dir, "..", "bin"), filepath.Join(dir, "..", "scripts")}, p...)
}

// client prefers a client of the server's flavor and settles for the other's.
func (p searchPath) client(in installation) string {
	clients := p.near(in.server).programs("mysql", "mariadb")
	if in.flavor == MariaDB {
		// Newer MariaDB clients print a warning when called mysql.
		clients = p.near(in.server).programs("mariadb", "mysql")
	}
	for _, path := range clients {
		if _, ok := versionIfFlavor(path, in.flavor); ok {
			return path
		}
	}
	if len(clients) == 0 {
		return ""
	}
	return clients[0]
}

func (p searchPath) programs(names ...string) []string {
	var paths []string
	for _, dir := range p {
		for _, name := range names {
			if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func versionIfFlavor(program string, flavor Flavor) (string, bool) {
	out, err := exec.Command(program, "--no-defaults", "--version").Output()
	version := strings.TrimSpace(string(out))
	return version, err == nil && strings.Contains(version, "-MariaDB") == (flavor == MariaDB)
}
