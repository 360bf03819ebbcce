package testbed

import (
	"os"
	"slices"
	"strings"
)

func serverFlags(flavor Flavor, dir *workDir, socket, port string, args []string) []string {
	flags := []string{
		"--bind-address=127.0.0.1",
		"--port=" + port,
		"--socket=" + socket,
		"--pid-file=" + dir.join("server.pid"),
		"--skip-name-resolve",
		"--skip-log-bin",
		"--performance-schema=OFF",
		"--max-allowed-packet=256M",
		"--max-connections=1000",
	}
	return slices.Concat(locationFlags(dir), storageFlags(flavor), flags, dialects[flavor].serverFlags, args)
}

// locationFlags go first, as --no-defaults is understood nowhere else.
func locationFlags(dir *workDir) []string {
	// A server that starts deletes the temporary tables it finds, so each has its own tmpdir.
	flags := []string{"--no-defaults", "--datadir=" + dir.join("data"), "--tmpdir=" + dir.path}
	if os.Geteuid() == 0 {
		flags = append(flags, "--user=root")
	}
	return flags
}

// storageFlags keep a server small and quick. Commits survive kill -9, though not a power cut.
func storageFlags(flavor Flavor) []string {
	flags := []string{
		"--character-set-server=utf8mb4",
		"--innodb-buffer-pool-size=64M",
		"--innodb-flush-log-at-trx-commit=2",
		"--innodb-doublewrite=0",
		"--innodb-use-native-aio=0", // many servers at once would exhaust the kernel's AIO slots
	}
	return append(flags, dialects[flavor].storageFlags...)
}

// formatFlags picks the flags that a data directory must be initialised with.
func formatFlags(args []string) []string {
	return slices.DeleteFunc(slices.Clone(args), func(arg string) bool {
		name, _, _ := strings.Cut(strings.ReplaceAll(arg, "_", "-"), "=")
		return name != "--lower-case-table-names" && name != "--innodb-page-size"
	})
}

var replicationFlags = []string{"--log-bin=binlog", "--relay-log=relay", "--sync-binlog=0", "--report-host=127.0.0.1"}

var groupFlags = []string{
	"--plugin-load-add=group_replication.so",
	"--group-replication-group-name=ca9b0010-0000-4000-8000-000000000001",
	"--group-replication-start-on-boot=OFF",
	// This stack uses the server's own port. XCom's would listen on every interface.
	"--group-replication-communication-stack=MYSQL",
	"--group-replication-recovery-get-public-key=ON",
	"--group-replication-recovery-reconnect-interval=1",
	"--group-replication-member-expel-timeout=0", // on top of a fixed five seconds of silence
	"--group-replication-autorejoin-tries=0",
	"--group-replication-exit-state-action=READ_ONLY",
	"--group-replication-message-cache-size=128M", // the least allowed
}
