SELECT claim_places($1, $2, $3, $4);
