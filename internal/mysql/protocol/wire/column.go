package wire

// A Type is the type of a column or parameter.
type Type byte

// The types whose encoding or meaning Carpool needs.
const (
	TypeOldDecimal Type = 0x00
	TypeTiny       Type = 0x01
	TypeShort      Type = 0x02
	TypeLong       Type = 0x03
	TypeFloat      Type = 0x04
	TypeDouble     Type = 0x05
	TypeNull       Type = 0x06
	TypeTimestamp  Type = 0x07
	TypeLongLong   Type = 0x08
	TypeInt24      Type = 0x09
	TypeDate       Type = 0x0A
	TypeTime       Type = 0x0B
	TypeDateTime   Type = 0x0C
	TypeYear       Type = 0x0D
	TypeVarchar    Type = 0x0F
	TypeBit        Type = 0x10
	TypeJSON       Type = 0xF5
	TypeDecimal    Type = 0xF6
	TypeTinyBlob   Type = 0xF9
	TypeBlob       Type = 0xFC
	TypeVarString  Type = 0xFD
	TypeString     Type = 0xFE
)

// IsInteger reports whether t is one of TINYINT to BIGINT.
func (t Type) IsInteger() bool {
	return t == TypeTiny || t == TypeShort || t == TypeLong || t == TypeInt24 || t == TypeLongLong
}

// IsNumber reports whether t's values are written without quotes.
func (t Type) IsNumber() bool {
	return t.IsInteger() || t == TypeFloat || t == TypeDouble || t == TypeDecimal || t == TypeOldDecimal
}

// IsString reports whether t is one of the types of text and bytes.
func (t Type) IsString() bool { return t == TypeVarchar || t >= TypeTinyBlob && t <= TypeString }

// These are flags of a Column.
const (
	FlagUnsigned = 0x20
	FlagZeroFill = 0x40
)

// CollationBinary marks a column that is not text.
const CollationBinary = 63

const collationUTF8MB4 = 45

type Column struct {
	Database  []byte
	Table     []byte // as the statement calls it
	OrgTable  []byte
	Name      []byte
	OrgName   []byte
	Extended  []byte // MariaDB's name for the type, with CapExtendedMetadata
	Collation uint16
	Length    uint32
	Type      Type
	Flags     uint16
	Decimals  byte
	Default   []byte // still encoded; only COM_FIELD_LIST has it
}

// TextColumn describes a column of text that the proxy itself produces.
func TextColumn(name string) Column {
	return Column{Name: []byte(name), Collation: collationUTF8MB4, Length: 1 << 16, Type: TypeVarString}
}

// ParseColumn decodes a column definition from a connection with caps.
func ParseColumn(payload []byte, caps Capability) (Column, error) {
	r := NewReader(payload)
	r.Counted() // the catalog, which is always "def"
	c := Column{Database: r.Counted(), Table: r.Counted(), OrgTable: r.Counted(), Name: r.Counted(), OrgName: r.Counted()}
	if caps.Has(CapExtendedMetadata) {
		c.Extended = r.Counted()
	}
	r.Byte() // the length of the fixed fields
	c.Collation = r.Uint16()
	c.Length = r.Uint32()
	c.Type = Type(r.Byte())
	c.Flags = r.Uint16()
	c.Decimals = r.Byte()
	r.Uint16() // filler
	c.Default = r.Rest()
	return c, r.Err()
}

// Append encodes c for a connection with caps.
func (c *Column) Append(dst []byte, caps Capability) []byte {
	dst = AppendCounted(dst, "def")
	for _, name := range [...][]byte{c.Database, c.Table, c.OrgTable, c.Name, c.OrgName} {
		dst = AppendCounted(dst, name)
	}
	if caps.Has(CapExtendedMetadata) {
		dst = AppendCounted(dst, c.Extended)
	}
	const fixedFields = 12
	dst = appendUint32(appendUint16(append(dst, fixedFields), c.Collation), c.Length)
	dst = appendUint16(append(dst, byte(c.Type)), c.Flags)
	return append(append(dst, c.Decimals, 0, 0), c.Default...)
}

// A DOUBLE with fewer Decimals than this is rounded when it is sent as text.
const UnroundedDecimals = 31
