package xa

import (
	"fmt"
	"strings"
	"testing"
)

const (
	ourFormat = "1129335857"
	ourData   = "carpool-2bb80d537b1da3e38bd30361aa85568600000000000000ff-2"
)

func TestTheNameIsAStoredFormat(t *testing.T) {
	b := NewBranch("secret", 255, 2)
	if want := "'carpool-2bb80d537b1da3e38bd30361aa855686','00000000000000ff-2'," + ourFormat; b.String() != want {
		t.Errorf("got %s, want %s", b, want)
	}
	if got, ours := parseBranch(ourFormat, "40", ourData); !ours || got != b {
		t.Errorf("got %v, %v", got, ours)
	}
	for _, row := range [][3]string{
		{"1", "40", ourData}, {ourFormat, "39", ourData}, {ourFormat, "40", ourData + "'"}, {ourFormat, "40", ourData + "\n"},
		{ourFormat, "40", strings.ToUpper(ourData)}, {ourFormat, "9", "carpool-1"}, {ourFormat, "40", strings.Replace(ourData, "ff-2", "ff-02", 1)},
	} {
		if _, ours := parseBranch(row[0], row[1], row[2]); ours {
			t.Errorf("%q was taken for ours", row)
		}
	}
}

func FuzzParseBranch(f *testing.F) {
	f.Add(ourFormat, "40", ourData)
	f.Fuzz(func(t *testing.T, formatID, length, data string) {
		if b, ours := parseBranch(formatID, length, data); ours && b.String() != fmt.Sprintf("'%s','%s',%s", data[:40], data[40:], formatID) {
			t.Errorf("%q became %s", data, b)
		}
	})
}
