package harness

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

// ToolsCache is where scripts/install puts things.
func ToolsCache(t *testing.T) string {
	dir, err := os.UserCacheDir()
	Must(t, err)
	return filepath.Join(dir, "carpool")
}

// Installed returns where scripts/install put a set of clients, having
// checked that they are the ones that the manifests pin.
func Installed(t *testing.T, name string, manifests ...string) string {
	var want []byte
	for _, path := range manifests {
		manifest, err := os.ReadFile(path)
		Must(t, err)
		want = append(want, manifest...)
	}
	dir := filepath.Join(ToolsCache(t), "clients", name)
	if got, _ := os.ReadFile(filepath.Join(dir, "installed")); !bytes.Equal(got, want) {
		t.Fatalf("the %s clients are missing or out of date: run scripts/install clients", name)
	}
	return dir
}
