// Package quiet turns off what Snowflake's driver does unasked, unless the user
// has decided otherwise: probing cloud metadata addresses, and unpacking a native
// library whenever the process starts.
//
// It is a package apart so that it runs before the driver's init: Go takes
// packages in the order of their paths, as soon as their imports are done.
package quiet

import "os"

func init() {
	for _, name := range []string{"SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "SF_DISABLE_MINICORE"} {
		if os.Getenv(name) == "" {
			_ = os.Setenv(name, "true") // the name is valid
		}
	}
}
