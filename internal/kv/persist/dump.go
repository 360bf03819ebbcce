package persist

// A dump.rdb that the store saved, or has already loaded, is older than the log and must not be loaded. Any other was put there
// by an operator, and must not be ignored. To tell them apart, the directory keeps a note of the dump that it knows.

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	noteName   = "carpool.known-dump"
	noteFormat = "size %d crc %x modified %d\n"
)

// A dumpID identifies a dump. The time shows that a backup was copied back, even if it equals the last dump.
type dumpID struct {
	size     int64
	checksum uint32
	modified int64 // in Unix nanoseconds
}

func identify(path string) (id dumpID, err error) {
	id.size, err = readFile(path, func(f *os.File, info os.FileInfo) error {
		sum := crc32.New(castagnoli)
		_, err := io.Copy(sum, f)
		id.checksum = sum.Sum32()
		id.modified = info.ModTime().UnixNano()
		return err
	})
	return id, err
}

// writeNote replaces the note. It gives the note the time of its last dump, so that isKnown can tell if the note was copied.
func (f *files) writeNote(ids ...dumpID) error {
	var text []byte
	for _, id := range ids {
		text = fmt.Appendf(text, noteFormat, id.size, id.checksum, id.modified)
	}
	path := f.path(noteName)
	if err := renameio.WriteFile(path, text, fileMode, renameio.WithTempDir(f.dir)); err != nil {
		return err
	}
	if len(ids) > 0 {
		_ = os.Chtimes(path, time.Time{}, time.Unix(0, ids[len(ids)-1].modified)) // without the time, the contents alone decide
	}
	return f.syncDir(f.dir)
}

// hasNote is false only for a directory that was last used by a version that kept no note.
func (f *files) hasNote() bool {
	_, err := os.Stat(f.path(noteName))
	return !errors.Is(err, os.ErrNotExist)
}

// isKnown reports whether the note lists a dump. A copy of the whole directory may change every file's time, so the dump's time
// counts only while the note still has its own.
func (f *files) isKnown(dump dumpID) bool {
	text, readErr := os.ReadFile(f.path(noteName))
	info, statErr := os.Stat(f.path(noteName))
	if readErr != nil || statErr != nil {
		return false
	}
	var noted []dumpID
	for line := range strings.Lines(string(text)) {
		var id dumpID
		if _, err := fmt.Sscanf(line, noteFormat, &id.size, &id.checksum, &id.modified); err == nil {
			noted = append(noted, id)
		}
	}
	return slices.ContainsFunc(noted, func(id dumpID) bool {
		copied := info.ModTime().UnixNano() != noted[len(noted)-1].modified
		return id.size == dump.size && id.checksum == dump.checksum && (copied || id.modified == dump.modified)
	})
}

// noteDump records the present dump.rdb as the only known one.
func (d *Dir) noteDump() (err error) {
	d.dump, err = identify(d.files.path(dumpName))
	if err != nil {
		return err
	}
	return d.files.writeNote(d.dump)
}

// saveDump replaces dump.rdb. While it does, the note lists both the old and the new one, since a crash may leave either.
func (d *Dir) saveDump(frozen func()) error {
	var next dumpID
	_, err := d.files.replace(d.ctx, func(w io.Writer) (_ string, err error) {
		if err := d.data.Snapshot(d.ctx, w, frozen); err != nil {
			return "", err
		}
		next, err = identify(d.files.path(tempName))
		if err != nil {
			return "", err
		}
		return d.files.path(dumpName), d.files.writeNote(d.dump, next)
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(d.files.path(dumpName))
	if err != nil {
		return err
	}
	next.modified = info.ModTime().UnixNano() // a network file system may set the time only when the file is closed
	d.dump = next
	return d.files.writeNote(next)
}

// importDump makes a dump.rdb that an operator has put there the new base, or fails if that would lose data.
// It runs once the base and the log are loaded.
func (d *Dir) importDump() (err error) {
	path := d.files.path(dumpName)
	d.dump, err = identify(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		_ = d.files.writeNote() // Any dump that comes later is meant to be loaded. A full disk need not stop the start.
		return nil
	case err != nil:
		return err
	case !d.files.hasNote():
		d.log.Info("the directory has no note of its dump, so the dump counts as older than the log and is not loaded", "file", path)
		_ = d.files.writeNote(d.dump)
		return nil
	case d.files.isKnown(d.dump):
		_ = d.files.writeNote(d.dump) // this only brings the times up to date, so a full disk need not stop the start
		return nil
	case !d.data.IsEmpty():
		return fmt.Errorf("%s is not the dump that this store last saved or loaded, and the store has data of its own; "+
			"to keep that data, move dump.rdb out of the directory; to replace it with the dump, move the base-* and log-* files out", path)
	}
	if _, err := d.loadSnapshot(path); err != nil {
		return err
	}
	if err := d.compact(); err != nil {
		return err
	}
	d.log.Info("loaded a dump", "file", path)
	return d.files.writeNote(d.dump)
}
