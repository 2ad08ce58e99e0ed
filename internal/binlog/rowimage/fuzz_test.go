package rowimage

import (
	"testing"

	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"cdcd/internal/binlog/jsondoc"
	"cdcd/internal/binlog/schema"
	"cdcd/internal/binlog/value"
	"cdcd/internal/change"
)

var storages = []struct {
	storage byte
	meta    uint16
	column  schema.Column
}{
	{mysql.MYSQL_TYPE_LONG, 0, schema.Column{Type: "int"}},
	{mysql.MYSQL_TYPE_LONGLONG, 0, schema.Column{Type: "bigint", Unsigned: true}},
	{mysql.MYSQL_TYPE_NEWDECIMAL, 20<<8 | 11, schema.Column{Type: "decimal", Length: 20, Scale: 11}},
	{mysql.MYSQL_TYPE_VARCHAR, 300, schema.Column{Type: "varchar", Charset: "utf16"}},
	{mysql.MYSQL_TYPE_STRING, uint16(mysql.MYSQL_TYPE_STRING)<<8 | 4, schema.Column{Type: "binary", Length: 4}},
	{mysql.MYSQL_TYPE_STRING, uint16(mysql.MYSQL_TYPE_ENUM)<<8 | 1, schema.Column{Type: "enum", Labels: []string{"a"}}},
	{mysql.MYSQL_TYPE_STRING, uint16(mysql.MYSQL_TYPE_SET)<<8 | 8, schema.Column{Type: "set", Labels: []string{"a", "b"}}},
	{mysql.MYSQL_TYPE_BLOB, 4, schema.Column{Type: "longtext", Charset: "utf8mb4"}},
	{mysql.MYSQL_TYPE_JSON, 1, schema.Column{Type: "json"}},
	{mysql.MYSQL_TYPE_DATE, 0, schema.Column{Type: "date"}},
	{mysql.MYSQL_TYPE_DATETIME2, 5, schema.Column{Type: "datetime", Scale: 5}},
	{mysql.MYSQL_TYPE_TIME2, 1, schema.Column{Type: "time", Scale: 1}},
	{mysql.MYSQL_TYPE_TIMESTAMP2, 3, schema.Column{Type: "timestamp", Scale: 3}},
	{mysql.MYSQL_TYPE_BIT, 1<<8 | 1, schema.Column{Type: "bit", Length: 9}},
}

// Whatever the bytes, decoding gives an error or a well-formed row of a size that they account for.
func FuzzRowImage(f *testing.F) {
	f.Add([]byte{0, 2, 5}, uint16(0), false, []byte{0, 1, 0, 0, 0, 0x80, 0, 0, 1, 0, 0, 0, 2, 3, 1, 7, 7})
	f.Add([]byte{8}, uint16(0), true, []byte("\x00\x08\x02\x01\x00\x07\x00\x05\x01\x00\x01\x01\x00\x0a\x00\x04$[0]\x03\x05\x02\x00"))
	f.Add([]byte{3, 7, 9, 10, 11, 12, 13}, uint16(0), false, make([]byte, 60))
	f.Fuzz(func(t *testing.T, kinds []byte, meta uint16, partial bool, data []byte) {
		if len(kinds) == 0 || len(kinds) > 8 {
			return
		}
		m, table, ids := &replication.TableMapEvent{ColumnCount: uint64(len(kinds))}, &schema.Table{}, []int{}
		for i, kind := range kinds {
			s := storages[int(kind)%len(storages)]
			s.column.ID, s.column.Name = i, "c"
			m.ColumnType, m.ColumnMeta = append(m.ColumnType, s.storage), append(m.ColumnMeta, s.meta^meta)
			table.Columns, ids = append(table.Columns, s.column), append(ids, i)
		}
		d, err := NewDecoder(m, table, ids, func(name string) (*value.Charset, error) { return value.Unicode(name), nil }, jsondoc.Style{})
		if err != nil {
			return
		}
		_ = d.Each(&Event{Before: []byte{0xff}, After: []byte{0xff ^ byte(meta>>8)}, Partial: partial, Data: data}, func(before, after *Image) error {
			row, err := d.AppendWhole(change.BeginChange(nil, len(ids)), before, after)
			if err == nil {
				_, _, rest, ok := change.SplitChange(change.EndChange(row, change.OpUpsert, 0), make([][]byte, len(ids)+1))
				require.True(t, ok && len(rest) == 0)
				require.Less(t, len(row), 100*len(data)+1000)
			}
			return err
		})
	})
}
