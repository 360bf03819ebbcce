// Package install_test takes Carpool in each way that users can, and runs it away from the checkout.
package install_test

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

const module = "github.com/carpooldb/carpool"

var must = harness.Must

// A shell is a directory, and more of the environment.
type shell struct {
	*testing.T
	dir string
	env []string
}

func (s shell) run(script string) string {
	s.Helper()
	cmd := harness.Command(s.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), s.env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func (s shell) proxies(program string, server *testbed.Server) {
	program = filepath.Join(s.dir, program)
	if version := s.run(program + " version"); !strings.HasPrefix(version, "carpool v0.1.0 ") {
		s.Error(version)
	}
	config := fmt.Appendf(nil, "mysql: {listen: 0, users: {name: %s, password: %s}, nodes: {name: n, primary: %q}}", testbed.AdminUser, testbed.AdminPassword, server.Addr)
	proxy := harness.StartProxy(s.T, func(*testing.T) string { return program }, config)
	db, err := sql.Open("mysql", testbed.AdminUser+":"+testbed.AdminPassword+"@tcp("+proxy.Addr+")/")
	must(s.T, err)
	defer db.Close()
	var port string
	if must(s.T, db.QueryRow("SELECT @@port").Scan(&port)); !strings.HasSuffix(server.Addr, ":"+port) {
		s.Errorf("the answer came from port %s", port)
	}
}

func TestInstalling(t *testing.T) {
	root, err := filepath.Abs("../..")
	must(t, err)
	server, err := testbed.Start(t.Context(), testbed.Installed()[0], testbed.Options{})
	must(t, err)
	t.Cleanup(server.Stop)

	t.Run("from a release", func(t *testing.T) {
		s := shell{t, t.TempDir(), []string{"ROOT=" + root, "OS=" + runtime.GOOS, "ARCH=" + runtime.GOARCH}}
		// One other platform stands for the rest, each of which takes as long to compile.
		s.run(`make -C "$ROOT" dist VERSION=0.1.0 DIST="$PWD" PLATFORMS="$(printf '%s\n' $OS/$ARCH linux/$ARCH darwin/arm64 | sort -u | xargs)"`)
		s.run(`test $(sha256sum --check SHA256SUMS | grep -c OK) -ge 3; tar xzf carpool_0.1.0_${OS}_$ARCH.tar.gz --strip-components 1; dpkg-deb --extract carpool_0.1.0_$ARCH.deb deb`)
		if s.proxies("carpool", server); runtime.GOOS != "linux" {
			return
		}
		s.proxies("deb/usr/bin/carpool", server)
		s.run("ADMIN_PASSWORD=a APP_PASSWORD=b deb/usr/bin/carpool check --offline --config deb/etc/carpool/carpool.yaml")
		if got := s.run(`source deb/usr/share/bash-completion/completions/carpool; COMP_WORDS=(./carpool bench sql --pre) COMP_CWORD=3; _carpool ./carpool --pre; echo "${COMPREPLY[@]}"`); got != "--prepared\n" {
			t.Errorf("completion gave %q", got)
		}
		if _, err := exec.LookPath("systemd-analyze"); err == nil {
			s.run(`sed "s|/usr/bin/carpool|$PWD/carpool|; s|/bin/kill|/bin/true|" deb/lib/systemd/system/carpool.service >carpool.service; test -z "$(systemd-analyze verify ./carpool.service 2>&1 | grep carpool)"`)
		}
	})

	t.Run("from git", func(t *testing.T) {
		s := shell{T: t, dir: t.TempDir(), env: []string{"ROOT=" + root}}
		s.run(`mkdir repo; git -C "$ROOT" ls-files -z --cached --others --exclude-standard | tar -C "$ROOT" --null --ignore-failed-read -T - -cf - | tar -C repo -xf -
			cd repo; git init -q; git add -A; git -c user.name=test -c user.email=test@example.com commit -qm release; git tag v0.1.0; git tag rowmap/v0.1.0`)
		// Other modules come from the cache that built the tests, and this one stays out of it.
		s.env = []string{
			"GOPROXY=file://" + strings.TrimSpace(s.run("go env GOMODCACHE")) + "/cache/download," + strings.TrimSpace(s.run("go env GOPROXY")),
			"GOMODCACHE=" + s.dir + "/modules", "GOFLAGS=-trimpath -modcacherw",
			"GOPRIVATE=" + module, "GONOPROXY=" + module, "GOSUMDB=off", "GOBIN=" + s.dir, "CGO_ENABLED=0", "GOTOOLCHAIN=local", "PATH=" + strings.TrimSpace(s.run("go env GOROOT")) + "/bin:" + os.Getenv("PATH"),
			"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + s.dir + "/repo.insteadOf", "GIT_CONFIG_VALUE_0=https://" + module, "GIT_ALLOW_PROTOCOL=file",
		}
		s.run("go install " + module + "/cmd/carpool@v0.1.0")
		s.proxies("carpool", server)

		must(t, os.CopyFS(filepath.Join(s.dir, "scratch"), os.DirFS("testdata/scratch")))
		s.run("cd scratch; go mod init scratch; go get " + module + "/frame@v0.1.0 " + module + "/rowmap@v0.1.0; go build")
		door := harness.StartProxy(t, func(*testing.T) string { return filepath.Join(s.dir, "carpool") }, []byte("ingest: {listen: 0, topics: {name: load, sink: discard}}"))
		if got := s.run("scratch/scratch " + door.Addr); got != "<nil> <nil>\n" {
			t.Error(got)
		}
	})
}
