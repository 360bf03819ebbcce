package apps

import (
	"net"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/carpooldb/carpool/e2e/internal/harness"
	"github.com/carpooldb/carpool/internal/testbed"
)

func TestAClientThatVerifiesTLSConnects(t *testing.T) {
	connector := filepath.Join(harness.ToolsCache(t), "connector-c-3.4")
	libraries := filepath.Join(connector, "lib", "mariadb")
	program := filepath.Join(t.TempDir(), "login")
	compile := bounded(t, "cc", "connector/login.c", "-o", program, "-I"+filepath.Join(connector, "include", "mariadb"),
		"-L"+libraries, "-lmariadb", "-Wl,-rpath,"+libraries)
	if text, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v; run scripts/install cc clients\n%s", err, text)
	}
	proxy := startProxied(t, testbed.MariaDB, layouts[0], nil)
	_, port, err := net.SplitHostPort(proxy.addr)
	must(t, err)
	// The library verifies nothing for 127.0.0.1, but does not know that 127.1 is the same address.
	for _, host := range []string{"127.0.0.1", "127.1"} {
		got := output(t, proxy, bounded(t, program, host, port, appUser, appPassword))
		if !regexp.MustCompile(`^TLS_\w+ 42\n$`).MatchString(got) {
			t.Errorf("%s: got %q, want a cipher and 42", host, got)
		}
	}
}
