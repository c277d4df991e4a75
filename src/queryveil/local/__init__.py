"""The copy of a store on this machine: vector codes, a word index and the rows. Nothing here connects."""
