package builtin

import (
	"regexp"

	"gopkg.in/yaml.v3"
)

// textCodec matches a chain of the deprecated codecs up to the one that reads text.
var textCodec = regexp.MustCompile(`^((?:p?gzip/)*)(lines|csv|csv-safe|delim|regex)($|[:/])`)

// skipBOMInCodec adds skipbom to a file input's codec. On a stream, it would hold up a short first line.
func skipBOMInCodec(kind string, settings any) {
	if kind != "file" {
		return
	}
	amend := func(codec string) string { return textCodec.ReplaceAllString(codec, "${1}skipbom/$2$3") }
	switch settings := settings.(type) {
	case map[string]any:
		if codec, ok := settings["codec"].(string); ok {
			settings["codec"] = amend(codec)
		}
	case *yaml.Node:
		for i := 1; i < len(settings.Content); i += 2 {
			if value := *settings.Content[i]; settings.Content[i-1].Value == "codec" {
				value.Value = amend(value.Value)
				settings.Content[i] = &value // an alias elsewhere keeps the original
			}
		}
	}
}
