"""The methods that every lab has. To change one, copy its file into the lab's `methods` folder."""
