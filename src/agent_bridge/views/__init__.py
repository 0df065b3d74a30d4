"""What several operations show their readers: records with a text form and a JSON form."""
