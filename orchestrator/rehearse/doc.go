// Package rehearse starts each arm once against the scripted model before a batch, and reads its request to see that the arm's
// treatments and effort arrive. A rehearsal is no trial: it is recorded in a temporary run, and leaves no state behind.
//
// Instructions have arrived if the request holds their text, a skill or sub-agent if it lists the name and description, an MCP server if
// it offers one of the server's tools, and a plugin if all of its parts have. Of settings, it shows only that the client accepts the
// file.
package rehearse
