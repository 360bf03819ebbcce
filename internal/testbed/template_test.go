package testbed

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

func TestConcurrentStartsShareOneNewTemplate(t *testing.T) {
	eachFlavor(t, func(t *testing.T, flavor Flavor) {
		cache := useEmptyCache(t, flavor)
		var servers [3]*Server
		var started sync.WaitGroup
		for i := range servers {
			started.Go(func() {
				s, err := Start(t.Context(), flavor, Options{})
				if err != nil {
					t.Error(err)
					return
				}
				t.Cleanup(s.Stop)
				servers[i] = s
			})
		}
		started.Wait()
		if t.Failed() {
			return
		}
		if templates, _ := filepath.Glob(filepath.Join(cache, "templates", "*", "*")); len(templates) != 1 {
			t.Errorf("templates = %v, want one", templates)
		}
		identities := map[string]bool{}
		for _, s := range servers {
			mustExec(t, s, "CREATE DATABASE mine") // fails if they share data
			query := map[Flavor]string{MariaDB: "SELECT @@port", MySQL: "SELECT @@server_uuid"}[flavor]
			var identity string
			if err := s.DB().QueryRowContext(t.Context(), query).Scan(&identity); err != nil {
				t.Fatal(err)
			}
			identities[identity] = true
		}
		if len(identities) != len(servers) {
			t.Errorf("%d servers have the identities %v", len(servers), identities)
		}
	})
}

// useEmptyCache keeps the server, which may be installed in the real cache, within reach.
func useEmptyCache(t *testing.T, flavor Flavor) string {
	t.Helper()
	in, err := machineSearchPath().find(flavor)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(in.server)+string(filepath.ListSeparator)+os.Getenv("PATH"))
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	cache, err := cacheDir()
	if err != nil {
		t.Fatal(err)
	}
	return cache
}
