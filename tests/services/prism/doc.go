// Package prism only pins the version of Beam's local runner that `cargo xtask service prism` builds.
package prism
