package shard

import "regexp"

// numberedName matches a quoted name that ends in a shard's number, or that a server made up from such a name.
var numberedName = regexp.MustCompile("([`'\"])([^`'\"]+?)_[0-9]{4,8}((?:_ibfk_|_chk_)[0-9]+)?(?:_[0-9]{4,8})?([`'\"])")

// WithoutShardNumbers takes them off the tables and constraints that a server's message about a foreign key or a check names.
func WithoutShardNumbers(message string) string {
	return numberedName.ReplaceAllString(message, "$1$2$3$4")
}
