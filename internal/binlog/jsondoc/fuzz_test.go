package jsondoc

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// {"a": [1, "xy"]}
const document = "\x00\x01\x00\x19\x00\x0b\x00\x01\x00\x02\x0c\x00a\x02\x00\x0d\x00\x05\x01\x00\x0c\x0a\x00\x02xy"

func TestEveryDiffIsApplied(t *testing.T) {
	text, err := Style{}.Patch(nil, []byte(document), []byte("\x02\x06$.a[0]"+"\x01\x05$.\"b\"\x02\x04\x01"+"\x00\x09$.a[last]\x03\x05\x07\x00"))
	require.NoError(t, err)
	require.Equal(t, `{"a": [7], "b": true}`, string(text))
}

func FuzzDocument(f *testing.F) {
	f.Add([]byte(document), []byte("\x02\x06$.a[0]"))
	f.Add([]byte("\x0f\xf6\x04\x04\x02\x81\x32"), []byte{})
	f.Fuzz(func(t *testing.T, document, diffs []byte) {
		if text, err := (Style{}).Patch(nil, document, diffs); err == nil {
			require.True(t, json.Valid(text), "%q", text)
			require.Less(t, len(text), 50*(len(document)+len(diffs))+100)
		}
	})
}
