"""The experiments of Touati and Kadoury (2023): their rivals, and what the commands that compare them share."""
