"""`put` and `get`: files and folders, over SFTP or, under sudo, through `sh`."""
